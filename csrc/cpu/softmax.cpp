// Softmax, its logarithm, and the loss of a classifier, which is built on them.
#include <numeric>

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

// Calls `body(lines, offset)` on batches of the lines that run along `dim`.
template <class T, class Body>
void for_lines(Ints shape, int64_t dim, Body body) {
  require(0 <= dim && dim < std::ssize(shape), "dimension ", dim, " is not in shape ", shape);
  if (product(shape) == 0) return;
  const int64_t outer = product(shape.first(dim)), length = shape[dim], inner = product(shape.subspan(dim + 1));
  if (inner == 1)
    return Rows<T>::in_parallel(outer, length, [&](Rows<T> rows, int64_t first) { body(rows, first * length); });
  Columns<T>::in_parallel(outer, length, inner, [&](Columns<T> columns, int64_t matrix, int64_t first) {
    body(columns, matrix * length * inner + first);
  });
}

// Writes the softmax, times `scale(slot)`.
template <class T, class Lines, class Scale>
[[gnu::flatten]] void scaled_softmax(Lines lines, T* out, const T* input, Scale scale) {
  const Slots<T> peaks = lines.max(input);
  Slots<T> factors = lines.sum([&](Step<T> at) {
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
  Slots<T> totals = lines.sum([&](Step<T> at) { return exp_of(at(input) - at(peaks)); });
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
  for_lines<T>(input.shape(), dim, [&](auto lines, int64_t offset) {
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

template <class T>
void softmax_backward(Dense<T> out, Dense<const T> grad, Dense<const T> result, int64_t dim, bool log) {
  require(out.numel() == result.numel() && grad.numel() == result.numel(), "the gradient must have the result's size");
  for_lines<T>(result.shape(), dim, [&, log](auto lines, int64_t offset) __attribute__((flatten)) {
    T* to = &out[offset];
    const T *g = &grad[offset], *y = &result[offset];
    const Slots<T> totals = lines.sum([=](Step<T> at) { return log ? at(g) : at(g) * at(y); });
    lines.each([&, log](Step<T> at) {
      at.store(to, log ? at(g) - exp_of(at(y)) * at(totals) : (at(g) - at(totals)) * at(y));
    });
  });
}
RL_KERNEL(softmax_backward, Floats);

// The class that each row of scores should have, and how much that row counts.
template <class T>
struct Labels {
  // Checks every label, and gives the total weight of those that are not ignored.
  double checked_total(const Operand& scores) const {
    require(scores.ndim > 0 && product(scores.shape().first(scores.ndim - 1)) == target.numel(),
            "expected a target for each row of scores");
    const int64_t classes = scores.size(-1), rows = target.numel();
    require(!weight || weight.numel() == classes, "expected a weight for each class");
    double total = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (ignored(row)) continue;
      require<ErrorKind::Index>(0 <= target[row] && target[row] < classes, "target ", target[row],
                                " is not one of the ", classes, " classes");
      total += weight_of(row);
    }
    return total;
  }

  bool ignored(int64_t row) const { return target[row] == ignore_index; }
  bool any_counts(int64_t first, int rows) const {
    return std::count(&target[first], &target[first + rows], ignore_index) < rows;
  }
  T weight_of(int64_t row) const { return weight && !ignored(row) ? weight[target[row]] : 1; }

  Dense<const int64_t> target;
  Dense<const T> weight;
  int64_t ignore_index;
};

// Minus the log-probability of each row's target; or, into a 0-dimensional `out`, the sum or weighted mean of those.
// The scores are log-probabilities, or else `logits`.
template <class T>
void class_loss(Dense<T> out, Dense<const T> scores, Dense<const int64_t> target, Dense<const T> weight,
                int64_t ignore_index, bool logits, bool mean) {
  const Labels<T> labels{target, weight, ignore_index};
  const double total_weight = labels.checked_total(scores);
  const int64_t count = target.numel(), classes = scores.size(-1);
  require(out.ndim == 0 || out.numel() == count, "the result must have the target's size");
  const Scratch<T> unreduced(out.ndim ? 0 : count);
  T* losses = out.ndim ? out.items() : unreduced.data();
  for (int64_t row = 0; row < count; ++row)
    losses[row] = labels.ignored(row) ? 0 : -scores[row * classes + target[row]] * (logits ? 1 : labels.weight_of(row));
  Rows<T>::in_parallel(logits ? count : 0, classes, [&](Rows<T> rows, int64_t first) {
    if (!labels.any_counts(first, rows.slots)) return;
    const Slots<T> peaks = rows.max(&scores[first * classes]),
                   shifts = log_totals(rows, &scores[first * classes], peaks);
    for (int64_t slot = 0, row = first; slot < rows.slots; ++slot, ++row)
      if (!labels.ignored(row)) losses[row] = (losses[row] + peaks[slot][0] + shifts[slot][0]) * labels.weight_of(row);
  });
  if (out.ndim == 0) out[0] = std::accumulate(losses, losses + count, 0.0) / (mean ? total_weight : 1);
}
RL_KERNEL(class_loss, Floats);

// Takes the softmax afresh, which needs no more exponentials than reading a saved logarithm of it would.
template <class T>
void class_loss_backward(Dense<T> out, Dense<const T> grad, Dense<const T> scores, Dense<const int64_t> target,
                         Dense<const T> weight, int64_t ignore_index, bool logits, bool mean) {
  const Labels<T> labels{target, weight, ignore_index};
  const T total_weight = labels.checked_total(scores), share = mean ? 1 / total_weight : 1;
  const int64_t count = target.numel(), classes = scores.size(-1);
  require(out.numel() == scores.numel() && (grad.ndim == 0 || grad.numel() == count),
          "the gradient has the wrong size");
  Rows<T>::in_parallel(classes ? count : 0, classes, [&](Rows<T> rows, int64_t first) {
    const auto scale = [&](int slot) {
      return grad[grad.ndim ? first + slot : 0] * labels.weight_of(first + slot) * share;
    };
    if (logits && labels.any_counts(first, rows.slots))
      scaled_softmax(rows, &out[first * classes], &scores[first * classes], scale);
    for (int64_t slot = 0, row = first; slot < rows.slots; ++slot, ++row) {
      if (!logits || labels.ignored(row)) std::fill_n(&out[row * classes], classes, 0);
      if (!labels.ignored(row)) out[row * classes + target[row]] -= scale(slot);
    }
  });
}
RL_KERNEL(class_loss_backward, Floats);

}  // namespace
}  // namespace rushlight::cpu
