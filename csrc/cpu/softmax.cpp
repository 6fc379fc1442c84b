// Softmax, its logarithm, and the loss of a classifier, which is built on them.
#include <numeric>

#include "cpu/iterator.h"
#include "cpu/kernel.h"
#include "cpu/lines.h"
#include "cpu/maths.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

template <class V>
V exp_of(V values) {
  return by_lane(values, [](auto x) { return maths::exp(x); });
}

template <class V>
V log_of(V values) {
  return by_lane(values, [](auto x) { return maths::log(x); });
}

// Calls `body(lines, offset, number)` on batches of the lines that run along `dim`, with the place of the first of them
// among the elements and among the lines.
template <class T, class Body>
void for_lines(Ints shape, int64_t dim, Body body) {
  require(0 <= dim && dim < std::ssize(shape), "dimension ", dim, " is not in shape ", shape);
  if (product(shape) == 0) return;
  const int64_t outer = product(shape.first(dim)), length = shape[dim], inner = product(shape.subspan(dim + 1));
  if (inner == 1)
    return Rows<T>::in_parallel(outer, length, [&](Rows<T> rows, int64_t first) { body(rows, first * length, first); });
  Columns<T>::in_parallel(outer, length, inner, [&](Columns<T> columns, int64_t matrix, int64_t first) {
    body(columns, matrix * length * inner + first, matrix * inner + first);
  });
}

// Writes the softmax, times `scale(slot)`.
template <class T, class Lines, class Scale>
[[gnu::flatten]] void scaled_softmax(Lines lines, T* out, const T* input, Scale scale) {
  const Slots<T> peaks = lines.max(input);
  Slots<T> factors = lines.sum([&](Step<T> at) {
    at.prefetch(lines.next(input));
    const auto powers = exp_of(at(input) - at(peaks));
    at.store(out, powers);
    return powers;
  });
  for (int slot = 0; slot < lines.slots; ++slot) factors[slot] = scale(slot) / factors[slot];
  lines.each([&](Step<T> at) { at.store(out, at(out) * at(factors)); });
}

// The logarithm of the sum of exp(input - peak).
template <class T, class Lines>
[[gnu::flatten]] Slots<T> log_totals(Lines lines, const T* input, const Slots<T>& peaks) {
  Slots<T> totals = lines.sum([&](Step<T> at) {
    at.prefetch(lines.next(input));
    return exp_of(at(input) - at(peaks));
  });
  for (int slot = 0; slot < lines.slots; ++slot) totals[slot] = log_of(totals[slot]);
  return totals;
}

// Rows that fit in a vector are turned into columns, which need no folding across lanes. The powers are added in the
// order of `simd::sum`, so that a row's result does not depend on the way it came.
template <class T>
[[gnu::flatten]] void softmax_of_short_rows(T* out, const T* input, int count, int length, bool log) {
  constexpr int kLanes = simd::kLanes<T>;
  simd::Vector<T> square[kLanes], powers[kLanes], zero{};
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row)
    square[row] = row < count ? simd::load_partial(input + row * length, length) : zero;
  simd::transpose(square);
  auto peak = square[0];
  for (int i = 1; i < length; ++i) peak = square[i] > peak ? square[i] : peak;
  for (int i = 0; i < kLanes; ++i) {
    powers[i] = i < length ? exp_of(square[i] - peak) : zero;
    square[i] = log ? square[i] - peak : powers[i];
  }
  for (int half = kLanes / 2; half; half /= 2)
    for (int i = 0; i < half; ++i) powers[i] += powers[i + half];
  const auto total = log ? log_of(powers[0]) : 1 / powers[0];
  for (int i = 0; i < kLanes; ++i) square[i] = log ? square[i] - total : square[i] * total;
  simd::transpose(square);
  for (int row = 0; row < count; ++row) simd::store_partial(out + row * length, square[row], length);
}

template <class T>
void softmax(Dense<T> out, Dense<const T> input, int64_t dim, bool log) {
  require(out.numel() == input.numel(), "the result must have the input's size");
  for_lines<T>(input.shape(), dim, [&](auto lines, int64_t offset, int64_t) {
    T* y = &out[offset];
    const T* x = &input[offset];
    if constexpr (std::is_same_v<decltype(lines), Rows<T>>) {
      constexpr int kLanes = simd::kLanes<T>;
      if (lines.length <= kLanes && lines.slots > 1) {
        for (int row = 0, length = lines.length; row < lines.slots; row += kLanes)
          softmax_of_short_rows(y + row * length, x + row * length, std::min(kLanes, lines.slots - row), length, log);
        return;
      }
    }
    if (!log) return scaled_softmax(lines, y, x, [](int) { return T(1); });
    const Slots<T> peaks = lines.max(x), shifts = log_totals(lines, x, peaks);
    lines.each([&](Step<T> at) { at.store(y, at(x) - at(peaks) - at(shifts)); });
  });
}
RL_KERNEL(softmax, Floats);

template <class T, class Lines>
[[gnu::flatten]] void pull_back(Lines lines, T* to, const T* g, const T* y, bool log) {
  const Slots<T> totals = lines.sum([=](Step<T> at) { return log ? at(g) : at(g) * at(y); });
  lines.each(
      [&, log](Step<T> at) { at.store(to, log ? at(g) - exp_of(at(y)) * at(totals) : (at(g) - at(totals)) * at(y)); });
}

template <class T>
void softmax_backward(Dense<T> out, Dense<const T> grad, Dense<const T> result, int64_t dim, bool log) {
  require(out.numel() == result.numel() && grad.numel() == result.numel(), "the gradient must have the result's size");
  for_lines<T>(result.shape(), dim, [&](auto lines, int64_t offset, int64_t) {
    pull_back(lines, &out[offset], &grad[offset], &result[offset], log);
  });
}
RL_KERNEL(softmax_backward, Floats);

// The same for the rows of matrices of halves, which are widened a few at a time and so stay in the cache.
void softmax_backward_of_halves(RawOutput out, RawInput grad, RawInput result, bool log) {
  require(
      out.ndim == 2 && std::ranges::equal(out.shape(), grad.shape()) && std::ranges::equal(out.shape(), result.shape()),
      "expected three matrices of one shape");
  for_lines<float>(out.shape(), 1, [&](auto lines, int64_t, int64_t first) {
    if constexpr (std::is_same_v<decltype(lines), Rows<float>>) {
      const int64_t length = lines.length, count = lines.slots;
      const Scratch<float> room(2 * count * length);
      float *g = room.data(), *y = g + count * length;
      const auto wide = [=](float* data) { return Block{reinterpret_cast<char*>(data), 4, 4 * length}; };
      const auto rows = [=](const Operand& m) {
        return Block{m.data, m.stride(1) * m.item_size, m.stride(0) * m.item_size}.at(0, first);
      };
      converter(ScalarType::Float32, grad.type)(wide(g), rows(grad), length, count);
      converter(ScalarType::Float32, result.type)(wide(y), rows(result), length, count);
      pull_back(lines, g, g, y, log);
      converter(out.type, ScalarType::Float32)(rows(out), wide(g), length, count);
    }
  });
}
RL_UNTYPED_KERNEL(softmax_backward_of_halves);

// The class that each line of scores should have, and how much that line counts. Classes lie along dimension 1.
template <class T>
struct Labels {
  Labels(const Operand& scores, Dense<const int64_t> target, Dense<const T> weight, int64_t ignore_index)
      : count(target.numel()), places(count), weights(count) {
    require(scores.ndim >= 2, "expected scores with a batch and classes");
    classes = scores.size(1), inner = product(scores.shape().subspan(2));
    require(count == scores.size(0) * inner && (!weight || weight.numel() == classes), "the operands' sizes disagree");
    for (int64_t line = 0, first = 0, left = inner; line < count; ++line, ++first) {
      if (left-- == 0) first += (classes - 1) * inner, left = inner - 1;
      const int64_t label = target[line];
      const bool ignored = label == ignore_index;
      require<ErrorKind::Index>(ignored || (0 <= label && label < classes), "target ", +label, " is not one of the ",
                                classes, " classes");
      places[line] = ignored ? ~first : first + label * inner;
      weights[line] = ignored ? 0 : weight ? weight[label] : 1;
    }
  }

  bool ignored(int64_t line) const { return places[line] < 0; }
  double total_weight() const { return std::accumulate(&weights[0], &weights[count], 0.0); }

  // Long rows come one at a time, and are worth skipping.
  bool skips(Rows<T> rows, int64_t line) const { return rows.slots == 1 && ignored(line); }
  bool skips(Columns<T>, int64_t) const { return false; }

  int64_t count, classes, inner;
  Scratch<int64_t> places;  // of each target's score, or the complement of the line's start if it is ignored
  Scratch<T> weights;
};

// Minus the log-probability of each target; or, into a 0-dimensional `out`, the sum or weighted mean of those.
// The scores are log-probabilities, or else `logits`.
template <class T>
void class_loss(Dense<T> out, Dense<const T> scores, Dense<const int64_t> target, Dense<const T> weight,
                int64_t ignore_index, bool logits, bool mean) {
  const Labels<T> labels(scores, target, weight, ignore_index);
  require(out.ndim == 0 || out.numel() == labels.count, "the result must have the target's size");
  const Scratch<T> room(2 * labels.count);
  T *all_peaks = room.data(), *all_shifts = all_peaks + labels.count;
  if (logits)
    for_lines<T>(scores.shape(), 1, [&](auto lines, int64_t offset, int64_t line) {
      if (labels.skips(lines, line)) return;
      const Slots<T> peaks = lines.max(&scores[offset]), shifts = log_totals(lines, &scores[offset], peaks);
      for (int slot = 0; slot < lines.slots; ++slot) {
        lines.put(all_peaks + line, slot, peaks[slot]);
        lines.put(all_shifts + line, slot, shifts[slot]);
      }
    });
  double total = 0;
  for (int64_t line = 0; line < labels.count; ++line) {
    T loss = 0;
    if (!labels.ignored(line)) {
      const T score = scores[labels.places[line]];
      loss = labels.weights[line] * (logits ? all_peaks[line] - score + all_shifts[line] : -score);
    }
    if (out.ndim) out[line] = loss;
    total += loss;
  }
  if (!out.ndim) out[0] = mean ? total / labels.total_weight() : total;
}
RL_KERNEL(class_loss, Floats);

// Takes the softmax afresh, which needs no more exponentials than reading a saved logarithm of it would.
template <class T>
void class_loss_backward(Dense<T> out, Dense<const T> grad, Dense<const T> scores, Dense<const int64_t> target,
                         Dense<const T> weight, int64_t ignore_index, bool logits, bool mean) {
  const Labels<T> labels(scores, target, weight, ignore_index);
  require(out.numel() == scores.numel() && (grad.ndim == 0 || grad.numel() == labels.count),
          "the gradient has the wrong size");
  const T share = mean ? 1 / labels.total_weight() : 1;
  T* scales = labels.weights.data();
  for (int64_t line = 0; line < labels.count; ++line) scales[line] *= grad[grad.ndim ? line : 0] * share;
  for_lines<T>(scores.shape(), 1, [&](auto lines, int64_t offset, int64_t first) {
    if (!logits || labels.skips(lines, first))
      lines.each([to = &out[offset]](Step<T> at) { at.store(to, simd::Vector<T>{}); });
    else
      scaled_softmax(lines, &out[offset], &scores[offset], [&](int slot) { return lines.get(scales + first, slot); });
    for (int64_t line = first; line < first + lines.count(); ++line) {
      if (!labels.ignored(line))
        out[labels.places[line]] -= scales[line];
      else if (logits)  // its scores need not be finite
        for (int64_t i = 0; i < labels.classes; ++i) out[~labels.places[line] + i * labels.inner] = 0;
    }
  });
}
RL_KERNEL(class_loss_backward, Floats);

}  // namespace
}  // namespace rushlight::cpu
