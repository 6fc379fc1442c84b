// Weighted sums over windows in up to three dimensions. Average pooling, every kind of interpolation and the
// derivatives of both are these. The input rows under a row of windows are first summed into one.
#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

using simd::Vector, simd::kLanes, simd::load_partial, simd::store_partial;
template <class T>
using Bounds = Dense<const simd::Index<T>>;

// The windows along one dimension. `bounds` is a row of starts and a row of lengths; without it the dimension stays as
// it is. `weights` is optional, with a row for each place in a window.
template <class T>
struct Windows {
  Windows(int64_t size, const Bounds<T>& bounds, const Dense<const T>& weights)
      : size(size), count(bounds ? bounds.numel() / 2 : size), starts(bounds.items()), weights(weights.items()) {
    bool inside = true;
    for (int64_t i = 0; starts && i < count; ++i) {
      inside &= (start(i) >= 0) & (length(i) >= 0) & (length(i) <= size - start(i));
      longest = std::max(longest, length(i));
      shortest = std::min(shortest, length(i));
    }
    require(inside && (!weights || weights.numel() >= longest * count), "the windows do not fit a length of ", size);
  }

  int64_t start(int64_t i) const { return starts ? starts[i] : i; }
  int64_t length(int64_t i) const { return starts ? starts[count + i] : 1; }
  T weight(int64_t i, int64_t tap) const { return weights ? weights[tap * count + i] : 1; }
  bool only_copy() const { return longest == 1 && shortest == 1 && !weights; }

  int64_t size, count, longest = 1, shortest = 1;
  const simd::Index<T>* starts;
  const T* weights;
};

// Sums runs of `width` elements, which `for_each_run(visit)` gives with their weights. Sums start from -0, unless there
// is nothing to add, so that a lone element keeps its sign.
template <class T>
[[gnu::always_inline]] inline void sum_runs(T* out, int64_t width, bool empty, T divisor, auto for_each_run) {
  int64_t at = 0;
  const auto step = [&]<int kVectors>(int lanes) __attribute__((always_inline)) {
    Vector<T> sums[kVectors];
    for (Vector<T>& sum : sums) sum = simd::broadcast<T>(empty ? 0.0 : -0.0);
    for_each_run([&](const T* run, T weight) __attribute__((always_inline)) {
      for (int i = 0; i < kVectors; ++i)
        sums[i] += (kVectors > 1 ? simd::load(run + at + i * kLanes<T>) : load_partial(run + at, lanes)) * weight;
    });
    for (int i = 0; divisor != 1 && i < kVectors; ++i) sums[i] /= divisor;
    if (kVectors == 1) store_partial(out + at, sums[0], lanes);
    for (int i = 0; kVectors > 1 && i < kVectors; ++i) simd::store(out + at + i * kLanes<T>, sums[i]);
    at += kVectors * kLanes<T>;
  };
  while (at + 4 * kLanes<T> <= width) step.template operator()<4>(0);
  if (at + 2 * kLanes<T> <= width) step.template operator()<2>(0);
  while (at < width) step.template operator()<1>(std::min<int64_t>(kLanes<T>, width - at));
}

template <class T>
void sum_channels(T* out, const T* row, const Windows<T> windows, int64_t channels, T divisor) {
  if (windows.only_copy() && divisor == 1) {
    for (int64_t first = 0, i = 1; first < windows.count; ++i) {
      if (i < windows.count && windows.start(i) == windows.start(i - 1) + 1) continue;
      std::copy_n(row + windows.start(first) * channels, (i - first) * channels, out + first * channels);
      first = i;
    }
    return;
  }
  for (int64_t i = 0; i < windows.count; ++i) {
    const int64_t start = windows.start(i), length = windows.length(i);
    sum_runs(out + i * channels, channels, !length, divisor, [&](auto visit) __attribute__((always_inline)) {
      for (int64_t tap = 0; tap < length; ++tap) visit(row + (start + tap) * channels, windows.weight(i, tap));
    });
  }
}

// Where a vector's worth of neighbouring windows starts, and out of how many vectors of the row their first elements
// can be picked. If that is more than two, each is summed alone.
struct Span {
  int64_t base, vectors;
};

template <class T>
T sum_window(const T* row, const Windows<T>& windows, int64_t i, T divisor) {
  const T* first = row + windows.start(i);
  const int64_t length = windows.length(i), whole = windows.weights ? 0 : length - length % kLanes<Wide<T>>;
  Wide<T> sum = length ? -0.0 : 0.0, sums[kLanes<Wide<T>>] = {};
  for (int64_t tap = 0; tap < whole; tap += std::size(sums))
    for (size_t lane = 0; lane < std::size(sums); ++lane) sums[lane] += first[tap + lane];
  if (whole) sum = simd::sum(simd::load(sums));
  for (int64_t tap = whole; tap < length; ++tap) sum += first[tap] * windows.weight(i, tap);
  return divisor == 1 ? sum : sum / divisor;
}

// Several rows share the work of finding the windows. At least `readable` elements may be read from each.
template <class T>
void sum_elements(T* out, std::span<const T*> rows, int64_t readable, const Windows<T> windows, const Span* spans,
                  T divisor) {
  const bool divides = divisor != 1;
  const bool copies = windows.only_copy() && !divides;
  for (int64_t i = 0; i < windows.count; i += kLanes<T>) {
    const int lanes = std::min<int64_t>(kLanes<T>, windows.count - i);
    const int64_t base = spans->base, vectors = spans++->vectors;
    if (vectors > 2) {
      for (size_t row = 0; row < rows.size(); ++row)
        for (int64_t j = i; j < i + lanes; ++j)
          out[row * windows.count + j] = sum_window(rows[row], windows, j, divisor);
      continue;
    }
    const auto picks = load_partial(windows.starts + i, lanes) - simd::Index<T>(base);
    const auto lengths = load_partial(windows.starts + windows.count + i, lanes);
    const auto sum_rows = [&](auto taps, auto pick) __attribute__((always_inline)) {
      T* to = out + i;
      for (const T* row : rows) {
        Vector<T> sum = lengths > 0 ? simd::broadcast<T>(-0.0) : Vector<T>{};
        for (simd::Index<T> tap = 0; tap < taps; ++tap) {
          Vector<T> terms = pick(row, base + tap);
          if (windows.weights) terms *= load_partial(windows.weights + tap * windows.count + i, lanes);
          sum = lengths > tap ? sum + terms : sum;
        }
        store_partial(to, divides ? sum / divisor : sum, lanes);
        to += windows.count;
      }
    };
    const auto of_one = [=](const T* row, int64_t at) {
      return simd::shuffle(simd::load(row + at), simd::load(row + at), picks);
    };
    const auto of_two = [=](const T* row, int64_t at) {
      return simd::shuffle(simd::load(row + at), simd::load(row + at + kLanes<T>), picks);
    };
    const auto at_the_end = [=](const T* row, int64_t at) {
      const auto read = [=](int64_t from) {
        return load_partial(row + from, std::clamp<int64_t>(readable - from, 0, kLanes<T>));
      };
      return simd::shuffle(read(at), read(at + kLanes<T>), picks);
    };
    if (base + windows.longest - 1 + vectors * kLanes<T> > readable)
      sum_rows(windows.longest, at_the_end);
    else if (vectors == 2)
      sum_rows(windows.longest, of_two);
    else if (copies && lanes == kLanes<T>)
      for (T* to = out + i; const T* row : rows) simd::store(std::exchange(to, to + windows.count), of_one(row, base));
    else if (windows.longest == 1)
      sum_rows(std::integral_constant<int, 1>(), of_one);
    else
      sum_rows(windows.longest, of_one);
  }
}

// `sizes` is the input's, as [planes, depth, height, width, channels].
template <class T>
void window_sums(Dense<T> out, Dense<const T> input, Ints sizes, int64_t divisor, Bounds<T> z_bounds,
                 Dense<const T> z_weights, Bounds<T> y_bounds, Dense<const T> y_weights, Bounds<T> x_bounds,
                 Dense<const T> x_weights) {
  require(sizes.size() == 5 && product(sizes) == input.numel() && divisor, "cannot take the input as ", sizes);
  const Windows<T> zs(sizes[1], z_bounds, z_weights), ys(sizes[2], y_bounds, y_weights);
  const Windows<T> xs(sizes[3], x_bounds, x_weights);
  const int64_t counts[] = {sizes[0], zs.count, ys.count}, rows = product(counts), channels = sizes[4];
  const int64_t width = xs.size * channels, out_width = xs.count * channels, total = input.numel();
  require(out.numel() == rows * out_width, "the windows do not lead to shape ", out.shape());
  if (!out.numel()) return;
  const Scratch<Span> spans(ceil_div(xs.count, kLanes<T>));
  for (int64_t i = 0; xs.starts && channels == 1 && i < xs.count; i += kLanes<T>) {
    const auto [least, most] =
        std::ranges::minmax(std::span(xs.starts + i, std::min<int64_t>(kLanes<T>, xs.count - i)));
    spans[i / kLanes<T>] = {least, xs.longest <= 32 ? (most - least) / kLanes<T> + 1 : 3};
  }
  parallel_for(rows, grain_for(width * zs.longest * ys.longest + out_width), [&](int64_t begin, int64_t end) {
    constexpr int64_t kBatch = 16;
    const int64_t pitch = width + 2 * kLanes<T>, batch = std::clamp<int64_t>(2048 / pitch, 1, kBatch);
    const Scratch<T> room(batch * pitch);
    const T* waiting[kBatch];
    int64_t held = 0, readable = pitch;
    const int64_t steps[] = {zs.size * ys.size * width, 0, 0};
    Odometer<1> at(counts, {steps}, begin);
    for (int64_t number = begin; number < end; ++number, at.advance()) {
      const int64_t z = at.position(1), y = at.position(2), deep = zs.length(z), high = ys.length(y);
      const T* row = &input[at[0] + (zs.start(z) * ys.size + ys.start(y)) * width];
      if (deep * high != 1 || zs.weights || ys.weights) {
        sum_runs<T>(&room[held * pitch], width, !deep || !high, 1, [&](auto visit) __attribute__((always_inline)) {
          for (int64_t i = 0; i < deep; ++i)
            for (int64_t j = 0; j < high; ++j)
              visit(row + (i * ys.size + j) * width, zs.weight(z, i) * ys.weight(y, j));
        });
        row = &room[held * pitch];
      } else {
        readable = std::min(readable, input.items() + total - row);
      }
      if (!xs.starts) {
        sum_runs<T>(&out[number * out_width], width, false, divisor, [=](auto visit) { visit(row, 1); });
      } else if (channels > 1) {
        sum_channels<T>(&out[number * out_width], row, xs, channels, divisor);
      } else if (waiting[held++] = row; held == batch || number + 1 == end) {
        sum_elements<T>(&out[(number + 1 - held) * out_width], std::span(waiting, held), readable, xs, spans.data(),
                        divisor);
        held = 0, readable = pitch;
      }
    }
  });
}
RL_KERNEL(window_sums, Reals);

}  // namespace
}  // namespace rushlight::cpu
