// The CPU's caching allocator. The GIL is its lock, so a fork cannot catch it half way.
#pragma once

#include <cstddef>

namespace rushlight::allocator {

// Aligned to 64 bytes, and at least as large as was asked.
struct Block {
  char* data = nullptr;
  int size_class = 0;
  bool fresh = false;  // from the system, and not from the cache
};

struct Statistics {
  size_t live_bytes, peak_bytes, cached_bytes, fresh_blocks;
};

Block allocate(size_t bytes);
void release(Block block) noexcept;
void empty_cache();
Statistics statistics();

}  // namespace rushlight::allocator
