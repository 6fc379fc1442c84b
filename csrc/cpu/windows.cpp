// Weighted sums over windows along one dimension, and the transpose of that. Average pooling and every kind of
// interpolation are these, applied to each spatial dimension in turn.
#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

// Window `i` covers the positions from `starts[i]` to below `stops[i]`; those beyond an end stand for that end.
// `weights` is optional, with a row for each window.
template <class T>
struct Windows {
  const int64_t *starts, *stops;
  const T* weights;
  int64_t taps, size;

  void for_each_tap(int64_t i, auto visit) const {
    for (int64_t start = starts[i], length = stops[i] - start, tap = 0; tap < length; ++tap)
      visit(std::clamp<int64_t>(start + tap, 0, size - 1), weights ? weights[i * taps + tap] : T(1));
  }
};

// `line` is [outer, size, inner] and `sums` is [outer, windows, inner]. Each call of `body(windows, line offset, sums
// offset, width)` is for its own stretch of the inner dimension.
template <class T>
void for_each_stretch(const Operand& line, const Operand& sums, const Dense<const int64_t>& starts,
                      const Dense<const int64_t>& stops, const Dense<const T>& weights, auto body) {
  constexpr int64_t kStretch = 256;
  require(line.ndim == 3 && sums.ndim == 3 && line.size(0) == sums.size(0) && line.size(2) == sums.size(2) &&
              line.size(1) > 0 && starts.numel() == sums.size(1) && stops.numel() == sums.size(1) &&
              (!weights || (weights.ndim == 2 && weights.size(0) == sums.size(1))),
          "the windows do not lead from shape ", line.shape(), " to ", sums.shape());
  const int64_t size = line.size(1), count = sums.size(1), inner = line.size(2);
  const Windows<T> windows{starts.items(), stops.items(), weights.items(), weights ? weights.size(1) : size, size};
  for (int64_t i = 0; i < count; ++i) require(stops[i] - starts[i] <= windows.taps, "window ", i, " is too long");
  const int64_t stretches = ceil_div(inner, kStretch);
  const int64_t grain = grain_for((size + count) * std::clamp<int64_t>(inner, 4, kStretch));
  parallel_for(line.size(0) * stretches, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / stretches, first = task % stretches * kStretch;
      body(windows, outer * size * inner + first, outer * count * inner + first, std::min(kStretch, inner - first));
    }
  });
}

template <class T>
void window_sums(Dense<T> out, Dense<const T> input, Dense<const int64_t> starts, Dense<const int64_t> stops,
                 Dense<const T> weights) {
  for_each_stretch(input, out, starts, stops, weights, [&](Windows<T> windows, int64_t from, int64_t to, int width) {
    const int64_t count = out.size(1), inner = out.size(2);
    const T* line = &input[from];
    T* sums = &out[to];
    for (int64_t i = 0; inner == 1 && i < count; ++i) {
      Wide<T> sum = -0.0;
      windows.for_each_tap(i, [&](int64_t position, T weight) { sum += line[position] * weight; });
      sums[i] = sum;
    }
    for (int64_t i = 0; inner > 1 && i < count; ++i) {
      for (int lane = 0; lane < width; lane += simd::kLanes<T>) {
        const int lanes = std::min(simd::kLanes<T>, width - lane);
        simd::Vector<T> sum = simd::broadcast<T>(-0.0);
        windows.for_each_tap(i, [&](int64_t position, T weight) {
          sum += simd::load_partial(line + position * inner + lane, lanes) * weight;
        });
        simd::store_partial(sums + i * inner + lane, sum, lanes);
      }
    }
  });
}
RL_KERNEL(window_sums, Reals);

template <class T>
void window_spread(Dense<T> out, Dense<const T> input, Dense<const int64_t> starts, Dense<const int64_t> stops,
                   Dense<const T> weights) {
  for_each_stretch(out, input, starts, stops, weights, [&](Windows<T> windows, int64_t to, int64_t from, int width) {
    const int64_t count = input.size(1), inner = input.size(2);
    const T* sums = &input[from];
    T* line = &out[to];
    if (inner == width) std::fill_n(line, windows.size * inner, 0);
    for (int64_t i = 0; inner != width && i < windows.size; ++i) std::fill_n(line + i * inner, width, 0);
    for (int64_t i = 0; inner == 1 && i < count; ++i)
      windows.for_each_tap(i, [&, sum = sums[i]](int64_t position, T weight) { line[position] += sum * weight; });
    for (int64_t i = 0; inner > 1 && i < count; ++i) {
      windows.for_each_tap(i, [&](int64_t position, T weight) {
#pragma omp simd
        for (int lane = 0; lane < width; ++lane) line[position * inner + lane] += sums[i * inner + lane] * weight;
      });
    }
  });
}
RL_KERNEL(window_spread, Floats);

}  // namespace
}  // namespace rushlight::cpu
