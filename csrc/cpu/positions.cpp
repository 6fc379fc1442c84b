// Kernels that make positions: evenly spaced ones, and those where a mask is true.
#include <numeric>

#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

// out[i] = origin + (first + i) * step, rounded once.
template <class T>
void fill_range(Dense<T> out, Scalar origin, Scalar step, int64_t first) {
  parallel_for(out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    const Wide<T> base = origin.to<Wide<T>>(), pace = step.to<Wide<T>>();
    T* items = out.items() + begin;
    for (; begin < end; begin += kGrain, items += kGrain) {  // few processors convert vectors of int64
      const Real<Wide<T>> start = first + begin;
      for (int32_t i = 0, count = std::min(kGrain, end - begin); i < count; ++i)
        items[i] = static_cast<T>(base + (start + i) * pace);
    }
  });
}
RL_KERNEL(fill_range, Numbers);

// Writes the positions of the first `count` true flags in [begin, end), without a branch on any one flag.
void list_true(int64_t* out, int64_t count, const Bool* flags, int64_t begin, int64_t end) {
  int64_t found = 0, i = begin;
  const auto note = [&](int64_t position) {
    out[found] = position;
    found += flags[position];
  };
  for (; i + 32 <= end && found + 32 <= count; i += 32) {
    const auto words = load<std::array<uint64_t, 4>>(flags + i);
    if (words[0] | words[1] | words[2] | words[3])
      for (int j = 0; j < 32; ++j) note(i + j);
  }
  for (; i < end && found < count; ++i) note(i);
  std::fill(out + found, out + count, begin);  // only if another thread has changed the flags
}

// Splits the rising row-major positions in the last row of `out` into a coordinate for each row.
void unravel(const Dense<int64_t>& out, int64_t begin, int64_t end, Ints shape) {
  const int last = shape.size() - 1;
  const int64_t pitch = out.size(1), width = shape[last];
  Odometer<0> line(shape.first(last), {});
  for (int64_t i = begin, start = 0; i < end; ++i) {
    int64_t& position = out[last * pitch + i];
    if (position - start >= 2 * width) {
      line = Odometer<0>(shape.first(last), {}, position / width);
      start = position - position % width;
    } else if (position - start >= width) {
      line.advance();
      start += width;
    }
    position -= start;
    for (int dim = 0; dim < last; ++dim) out[dim * pitch + i] = line.position(dim);
  }
}

// Fills a column of `out` with the coordinates of each true element, in row-major order.
void nonzero(Dense<int64_t> out, Dense<const Bool> mask) {
  const int64_t length = mask.numel(), blocks = ceil_div(length, kGrain);
  SmallVector<int64_t, 8> starts(blocks + 1);
  parallel_for(blocks, 8, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      uint16_t count = 0;
      static_assert(kGrain <= UINT16_MAX);
      for (int64_t i = block * kGrain; i < std::min(length, (block + 1) * kGrain); ++i) count += mask[i];
      starts[block + 1] = count;
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  require(mask.ndim > 0 && out.ndim == 2 && out.size(0) == mask.ndim && out.size(1) == starts.back(),
          "the mask changed while it was being read");
  parallel_for(blocks, 1, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      const int64_t begin = starts[block], end = starts[block + 1];
      int64_t* const positions = &out[(mask.ndim - 1) * out.size(1) + begin];
      list_true(positions, end - begin, mask.items(), block * kGrain, std::min(length, (block + 1) * kGrain));
      if (mask.ndim > 1) unravel(out, begin, end, mask.shape());
    }
  });
}
RL_UNTYPED_KERNEL(nonzero);

}  // namespace
}  // namespace rushlight::cpu
