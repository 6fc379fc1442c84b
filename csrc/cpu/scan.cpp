// Running totals along a dimension, and the variance of rows. Totals are kept in the wide type.
#include "cpu/axis.h"
#include "cpu/kernel.h"
#include "cpu/maths.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

// Each line starts from its first element; `step(total, at, before)` then takes in the element at offset `at`.
template <class T, class Step>
void scan(Dense<T> out, Dense<const T> input, int64_t dim, bool reverse, Step step) {
  require(std::ranges::equal(out.shape(), input.shape()), "a scan needs a result of its input's shape");
  if (input.numel() == 0) return;
  constexpr int64_t kTile = 512;
  const Axis axis(input, dim);
  const int64_t tiles = (axis.inner + kTile - 1) / kTile, pitch = reverse ? -axis.inner : axis.inner;
  parallel_for(
      axis.outer * tiles, grain_for(axis.length * std::min(kTile, axis.inner)), [&](int64_t begin, int64_t end) {
        for (int64_t job = begin; job < end; ++job) {
          const int64_t column = tiles == 1 ? 0 : job % tiles * kTile, width = std::min(kTile, axis.inner - column);
          int64_t at =
              ((tiles == 1 ? job : job / tiles) * axis.length + (reverse ? axis.length - 1 : 0)) * axis.inner + column;
          if (width == 1) {
            Wide<T> total = out[at] = input[at];
            for (int64_t i = 1; i < axis.length; ++i, at += pitch)
              out[at + pitch] = T(total = step(total, at + pitch, at));
            continue;
          }
          Wide<T> totals[kTile];
          for (int64_t j = 0; j < width; ++j) totals[j] = out[at + j] = input[at + j];
          for (int64_t i = 1; i < axis.length; ++i, at += pitch) {
#pragma omp simd
            for (int64_t j = 0; j < width; ++j)
              out[at + pitch + j] = T(totals[j] = step(totals[j], at + pitch + j, at + j));
          }
        }
      });
}

template <class T>
void scan_sum(Dense<T> out, Dense<const T> input, int64_t dim, bool reverse) {
  scan(out, input, dim, reverse, [=](Wide<T> total, int64_t at, int64_t) { return total + Wide<T>(input[at]); });
}
RL_KERNEL(scan_sum, Numbers);

template <class T>
void scan_product(Dense<T> out, Dense<const T> input, int64_t dim) {
  scan(out, input, dim, false, [=](Wide<T> total, int64_t at, int64_t) { return total * Wide<T>(input[at]); });
}
RL_KERNEL(scan_product, Numbers);

template <class T>
void scan_log_sum(Dense<T> out, Dense<const T> input, int64_t dim) {
  scan(out, input, dim, false, [=](Wide<T> total, int64_t at, int64_t) {
    const Wide<T> x = input[at];
    const bool rises = maths::real(x) > maths::real(total);
    const Wide<T> high = rises ? x : total, low = rises ? total : x;
    const bool settled = maths::isinf(maths::real(high)) && !maths::isnan(low);
    return settled ? high : high + maths::log1p(maths::exp(low - high));
  });
}
RL_KERNEL(scan_log_sum, Inexact);

// links[i] is the factor between positions i - 1 and i, in either direction.
template <class T>
void scan_linked(Dense<T> out, Dense<const T> input, Dense<const T> links, int64_t dim, bool reverse) {
  require(std::ranges::equal(links.shape(), input.shape()), "a scan needs a link for each element");
  scan(out, input, dim, reverse, [=](Wide<T> total, int64_t at, int64_t before) {
    return total * Wide<T>(links[std::max(at, before)]) + Wide<T>(input[at]);
  });
}
RL_KERNEL(scan_linked, Inexact);

template <class T, class Term>
double sum_of(const T* row, int64_t length, Term term) {
  constexpr int kChains = 32;
  double total = 0;
  int64_t at = 0;
  if (length >= kChains) {
    double totals[kChains] = {};
    for (; at + kChains <= length; at += kChains)
      for (int j = 0; j < kChains; ++j) totals[j] += term(row[at + j]);
    for (int half = kChains / 2; half; half /= 2)
      for (int j = 0; j < half; ++j) totals[j] += totals[j + half];
    total = totals[0];
  }
  for (; at < length; ++at) total += term(row[at]);
  return total;
}

// The squared distances of each row from its mean, summed and divided by `divisor`; with `root`, the root of that.
template <class T>
void row_variance(Dense<T> out, Dense<const T> input, double divisor, bool root) {
  const int64_t rows = out.numel(), length = rows ? input.numel() / rows : 0;
  parallel_for(rows, grain_for(length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* items = input.items() + row * length;
      const double mean = sum_of(items, length, [](double x) { return x; }) / length;
      const double variance = sum_of(items, length, [=](double x) { return (x - mean) * (x - mean); }) / divisor;
      out[row] = root ? std::sqrt(variance) : variance;
    }
  });
}
RL_KERNEL(row_variance, Floats);

}  // namespace
}  // namespace rushlight::cpu
