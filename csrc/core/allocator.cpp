// Freed blocks are kept, by size class, because a fresh block costs a page fault for every page that is touched.
// Live and cached bytes together stay within one and a half times the live peak, plus a little.
#include "core/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/error.h"

namespace rushlight::allocator {
namespace {

constexpr size_t kLine = 64, kHugePage = 2 << 20, kSlack = 32 << 20, kLargest = size_t(1) << 48;
constexpr int kSteps = 8;  // classes for each doubling
constexpr int kClasses = 42 * kSteps;

constexpr size_t bytes_of(int size_class) {
  if (size_class < kSteps) return kLine * (size_class + 1);
  return (kLine * (kSteps + 1 + size_class % kSteps)) << (size_class / kSteps - 1);
}

constexpr int class_of(size_t bytes) {
  const size_t lines = (bytes - 1) / kLine;
  if (lines < kSteps) return lines;
  const int shift = std::bit_width(lines) - std::bit_width(size_t(kSteps));
  return shift * kSteps + (lines >> shift);
}

// A cached block holds the address of the next one of its class.
struct Bin {
  char* first = nullptr;
  size_t last_used = 0;
};

Bin bins[kClasses];
Statistics totals;

#ifdef RL_SANITIZE
const size_t cache_limit = 0;
#else
const size_t cache_limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 4;
#endif

char* obtain(size_t bytes) {
  if (bytes < kHugePage) return static_cast<char*>(std::aligned_alloc(kLine, bytes));
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* data = static_cast<char*>(mapped) + lead;
  if (lead) munmap(mapped, lead);
  munmap(data + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void give_back(Block block) {
  if (bytes_of(block.size_class) < kHugePage)
    std::free(block.data);
  else
    munmap(block.data, bytes_of(block.size_class));
}

Block take_cached(int size_class) {
  Bin& bin = bins[size_class];
  const Block block{bin.first, size_class};
  bin.first = *reinterpret_cast<char**>(block.data);
  totals.cached_bytes -= bytes_of(size_class);
  return block;
}

// Gives back blocks of the classes that have waited longest.
void shrink_cache(size_t limit) {
  while (totals.cached_bytes > limit) {
    const Bin* stalest =
        std::ranges::min_element(bins, {}, [](const Bin& bin) { return bin.first ? bin.last_used : ~0ull; });
    while (stalest->first && totals.cached_bytes > limit) give_back(take_cached(stalest - bins));
  }
}

[[gnu::noinline]] Block find_block(int size_class) {
  // A block up to half as large again is better than new pages.
  for (int larger = size_class + 1; size_class >= class_of(64 << 10) && larger <= size_class + kSteps / 2; ++larger)
    if (bins[larger].first) return take_cached(larger);
  const size_t bytes = bytes_of(size_class), live = totals.live_bytes + bytes;
  shrink_cache(std::max(totals.peak_bytes, live) * 3 / 2 + kSlack - live);
  char* data = obtain(bytes);
  if (!data) {
    empty_cache();
    data = obtain(bytes);
  }
  require(data, "not enough memory for ", bytes, " bytes");
  ++totals.fresh_blocks;
  return {data, size_class, true};
}

}  // namespace

Block allocate(size_t bytes) {
  if (!bytes) return {};
  require(bytes <= kLargest, "not enough memory for ", bytes, " bytes");
  const int size_class = class_of(bytes);
  const Block block = bins[size_class].first ? take_cached(size_class) : find_block(size_class);
  totals.live_bytes += bytes_of(block.size_class);
  totals.peak_bytes = std::max(totals.peak_bytes, totals.live_bytes);
  return block;
}

void release(Block block) noexcept {
  if (!block.data) return;
  const size_t bytes = bytes_of(block.size_class);
  totals.live_bytes -= bytes;
  if (totals.cached_bytes + bytes > cache_limit) return give_back(block);
  Bin& bin = bins[block.size_class];
  *reinterpret_cast<char**>(block.data) = bin.first;
  bin = {block.data, totals.fresh_blocks};
  totals.cached_bytes += bytes;
}

void empty_cache() { shrink_cache(0); }
Statistics statistics() { return totals; }

}  // namespace rushlight::allocator
