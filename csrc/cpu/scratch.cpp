#include "cpu/scratch.h"

#include <algorithm>
#include <new>

#include "core/error.h"

namespace rushlight::cpu::detail {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr int kKeptBlocks = 8;
#ifdef RL_SANITIZE
constexpr size_t kLargestKept = 0;
#else
constexpr size_t kLargestKept = 16 << 20;
#endif

// Scopes nest, so each depth keeps its own block and soon has one that is large enough.
struct Stack {
  ~Stack() {
    for (int i = 0; i < count; ++i) ::operator delete(blocks[i].data, kAlignment);
  }

  ScratchBlock blocks[kKeptBlocks];
  int count = 0;
};
thread_local Stack kept;

}  // namespace

ScratchBlock take_scratch(int64_t count, size_t item_size) {
  size_t bytes = 0;
  require(count >= 0 && !__builtin_mul_overflow(count, item_size, &bytes), "cannot get working memory for ", count,
          " items");
  if (kept.count) {
    const ScratchBlock block = kept.blocks[--kept.count];
    if (block.bytes >= bytes) return block;
    ::operator delete(block.data, kAlignment);
  }
  bytes = std::max<size_t>(bytes, 1);
  return {::operator new(bytes, kAlignment), bytes};
}

void return_scratch(ScratchBlock block) noexcept {
  if (kept.count < kKeptBlocks && block.bytes <= kLargestKept)
    kept.blocks[kept.count++] = block;
  else
    ::operator delete(block.data, kAlignment);
}

}  // namespace rushlight::cpu::detail
