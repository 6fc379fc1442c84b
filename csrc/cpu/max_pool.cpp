// The largest element of each window and its position, in up to three dimensions.
#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

using simd::Vector;

// How `count` windows lie along a dimension. A kernel of 0 means adaptive windows, which share the length out evenly.
struct Axis {
  int64_t size, count, kernel, stride, padding, dilation;

  // The positions of a window that are not padding: from `first`, in steps of the dilation, to below `second`.
  std::pair<int64_t, int64_t> window(int64_t i) const {
    if (!kernel) return {i * size / count, ceil_div((i + 1) * size, count)};
    const int64_t start = i * stride - padding, stop = std::min(start + (kernel - 1) * dilation + 1, size);
    return {start < 0 ? (start + 1) % dilation + dilation - 1 : start, stop};
  }
};

// The winners so far of a vector of windows: the first of equal elements, or the last NaN. Each rule has a record of
// its own, so that an offer need not wait for the comparisons of the one before.
template <class T>
struct Winners {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr Index kNowhere = INT32_MAX;

  Vector<T> value = simd::broadcast(kLowest);
  Vector<Index> first = simd::broadcast(kNowhere), last_rise = first, last_nan = first;

  // A lane in the padding offers kLowest at kNowhere.
  void offer(Vector<T> candidate, Vector<Index> position) {
    const Vector<T> before = std::exchange(value, candidate > value ? candidate : value);
    first = position < first ? position : first;
    last_rise = value != before ? position : last_rise;
    last_nan = candidate != candidate ? position : last_nan;
  }

  void store(const Dense<T>& values, const Dense<int64_t>& indices, int64_t offset, int count) const {
    simd::store_partial(&values[offset], last_nan == kNowhere ? value : Limits::quiet_NaN(), count);
    const Vector<Index> index = last_nan != kNowhere ? last_nan : last_rise != kNowhere ? last_rise : first;
    constexpr int kPart = simd::kLanes<int64_t>;
    const auto wide = __builtin_convertvector(index, Vector<int64_t, simd::kLanes<T>>);
    const auto parts = std::bit_cast<std::array<Vector<int64_t>, simd::kLanes<T> / kPart>>(wide);
    simd::store_partial(&indices[offset], parts.front(), std::min(count, kPart));
    if (count > kPart) simd::store_partial(&indices[offset + kPart], parts.back(), count - kPart);
  }
};

// The same where only the values are wanted.
template <class T>
struct Peaks {
  Vector<T> value = simd::broadcast(Winners<T>::kLowest);

  void offer(Vector<T> candidate, auto) {
    value = candidate != candidate ? candidate : candidate > value ? candidate : value;
  }
  void store(const Dense<T>& values, const Dense<int64_t>&, int64_t offset, int count) const {
    simd::store_partial(&values[offset], value, count);
  }
};

// Every `stride`th element from `offset` on. Lanes that fall outside the `total` elements hold anything.
template <class T, size_t... lane>
Vector<T> load_spaced(const T* items, int64_t total, int64_t offset, int64_t stride, std::index_sequence<lane...>) {
  if (stride > 2 || offset < 0 || offset + 2 * simd::kLanes<T> > total) [[unlikely]] {
    const auto gather = [=]() __attribute__((noinline)) {
      return Vector<T>{items[std::min<uint64_t>(offset + lane * stride, total - 1)]...};
    };
    return gather();
  }
  const Vector<T> low = simd::load(items + offset);
  if (stride == 1) return low;
  const Vector<T> high = simd::load(items + offset + simd::kLanes<T>);
#if defined(__AVX2__) && !defined(__AVX512F__)  // the compiler would cross the halves twice
  if constexpr (sizeof(T) == 4)
    return (Vector<T>)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, 0x88), 0xd8);
#endif
  return __builtin_shufflevector(low, high, (2 * lane)...);
}

// The shapes `from` and `to` are [planes, depth, height, width, channels]. A vector holds neighbouring channels, or,
// where there is only one, neighbouring windows. `indices` is optional.
template <class T>
void max_pool(Dense<T> values, Dense<int64_t> indices, Dense<const T> input, Ints from, Ints to, Ints kernel,
              Ints stride, Ints padding, Ints dilation) {
  using Index = typename Winners<T>::Index;
  constexpr int kLanes = simd::kLanes<T>;
  require(from.size() == 5 && to.size() == 5 && from[0] == to[0] && from[4] == to[4] &&
              product(from) == input.numel() && product(to) == values.numel() &&
              (!indices || indices.numel() == values.numel()),
          "cannot pool shape ", input.shape(), " into ", values.shape());
  for (Ints sizes : {kernel, stride, padding, dilation})
    require(sizes.size() == 3 && std::ranges::min(sizes) >= 0 && std::ranges::max(sizes) <= INT32_MAX,
            "expected three window sizes from 0 to 2^31, got ", sizes);
  if (!values.numel()) return;
  const int64_t total = input.numel(), area = product(from.subspan(1, 3)), channels = from[4];
  require(area > 0 && area <= INT32_MAX, "expected a plane of 1 to 2^31 elements, got ", area);
  require(std::ranges::min(stride) > 0 && std::ranges::min(dilation) > 0, "strides and dilations must be positive");
  const auto axis = [&](int i) { return Axis{from[i + 1], to[i + 1], kernel[i], stride[i], padding[i], dilation[i]}; };
  const Axis depth = axis(0), height = axis(1), width = axis(2);
  const int64_t rows = from[0] * depth.count * height.count;

  // The first window that reaches beyond the end of a row.
  const int64_t room = width.size + width.padding - (width.kernel - 1) * width.dilation;
  const int64_t unpadded = std::min(width.count, ceil_div(std::max<int64_t>(room, 0), width.stride));
  const auto pool = [=]<class Record>(Record, int64_t begin, int64_t end) {
    Vector<Index> spacing;
    for (int lane = 0; lane < kLanes; ++lane) spacing[lane] = lane * width.stride;
    const int64_t counts[] = {from[0], depth.count, height.count}, steps[] = {area, 0, 0};
    Odometer<1> at(counts, {steps}, begin);
    for (int64_t row = begin; row < end; ++row, at.advance()) {
      const int64_t plane = at[0];
      const auto zs = depth.window(at.position(1)), ys = height.window(at.position(2));
      const auto for_each_line = [&](auto visit) {
        for (int64_t z = zs.first; z < zs.second; z += depth.dilation)
          for (int64_t y = ys.first; y < ys.second; y += height.dilation) visit((z * height.size + y) * width.size);
      };
      const bool along_row = channels == 1 && width.kernel && width.kernel <= width.size;
      // Several vectors of windows share the loops if they are `clear` of the padding.
      const auto pool_vectors = [&]<int count, bool clear>(int64_t i) __attribute__((always_inline)) {
        Record winners[count];
        for_each_line([&](int64_t line) {
          for (int64_t tap = 0, x = i * width.stride - width.padding; tap < width.kernel; ++tap, x += width.dilation) {
            RL_UNROLL for (int j = 0; j < count; ++j) {
              const int64_t first = x + j * kLanes * width.stride;
              const Vector<Index> xs = spacing + Index(first);
              const auto inside = clear ? ~Vector<Index>{} : (xs >= 0) & (xs < Index(width.size));
              const Vector<T> elements = load_spaced(input.items(), total, plane + line + first, width.stride,
                                                     std::make_index_sequence<kLanes>());
              winners[j].offer(inside ? elements : Winners<T>::kLowest,
                               inside ? xs + Index(line) : Winners<T>::kNowhere);
            }
          }
        });
        RL_UNROLL for (int j = 0; j < count; ++j, i += kLanes) winners[j].store(
            values, indices, row * width.count + i, clear ? kLanes : std::min<int64_t>(kLanes, width.count - i));
        return i;
      };
      for (int64_t i = 0; along_row && i < width.count;) {
        constexpr int kMany = std::is_same_v<Record, Peaks<T>> ? 4 : 2;
        const bool clear = i * width.stride >= width.padding && i + kMany * kLanes <= unpadded;
        i = clear ? pool_vectors.template operator()<kMany, true>(i) : pool_vectors.template operator()<1, false>(i);
      }
      for (int64_t i = 0; !along_row && i < width.count; ++i) {
        const auto xs = width.window(i);
        for (int64_t channel = 0; channel < channels; channel += kLanes) {
          const int count = std::min<int64_t>(kLanes, channels - channel);
          Record winners;
          for_each_line([&](int64_t line) {
            for (int64_t x = line + xs.first; x < line + xs.second; x += width.dilation)
              winners.offer(simd::load_partial(&input[(plane + x) * channels + channel], count),
                            simd::broadcast<Index>(x));
          });
          winners.store(values, indices, (row * width.count + i) * channels + channel, count);
        }
      }
    }
  };
  parallel_for(rows, grain_for(total / rows), [&](int64_t begin, int64_t end) {
    indices ? pool(Winners<T>(), begin, end) : pool(Peaks<T>(), begin, end);
  });
}
RL_KERNEL(max_pool, Reals);

}  // namespace
}  // namespace rushlight::cpu
