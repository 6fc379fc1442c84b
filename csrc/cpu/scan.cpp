// Running totals along a dimension, and the variance of rows. Totals are kept in the wide type.
#include "cpu/axis.h"
#include "cpu/kernel.h"
#include "cpu/maths.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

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
  const int64_t grain = grain_for(axis.length * std::min(kTile, axis.inner)), first = reverse ? axis.length - 1 : 0;
  parallel_for(axis.outer * tiles, grain, [&](int64_t job, int64_t end) {
    for (; axis.inner == 1 && job < end; ++job) {
      int64_t at = job * axis.length + first;
      Wide<T> total = out[at] = input[at];
      for (int64_t left = axis.length - 1, move = pitch; left; --left, at += move)
        out[at + move] = T(total = step(total, at + move, at));
    }
    for (; job < end; ++job) {
      const int64_t column = job % tiles * kTile, width = std::min(kTile, axis.inner - column);
      int64_t at = (job / tiles * axis.length + first) * axis.inner + column;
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

// Floats are summed within each vector first, so that the chain of dependent additions has one link for each vector.
template <size_t... lane>
void sum_row(float* out, const float* row, int64_t length, std::index_sequence<lane...>) {
  constexpr int kLanes = sizeof...(lane);
  const auto zeros = simd::broadcast(-0.0);
  auto total = zeros;
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) {
    simd::Vector<double> sums{row[at + lane]...};
    sums += __builtin_shufflevector(sums, zeros, (lane < 1 ? kLanes : lane - 1)...);
    sums += __builtin_shufflevector(sums, zeros, (lane < 2 ? kLanes : lane - 2)...);
    sums += __builtin_shufflevector(sums, zeros, (lane < 4 ? kLanes : lane - 4)...);
    store(out + at, __builtin_convertvector(total + sums, simd::Vector<float, kLanes>));
    total += simd::broadcast(sums[kLanes - 1]);
  }
  for (double last = total[0]; at < length; ++at) out[at] = last += row[at];
}

template <class T>
void scan_sum(Dense<T> out, Dense<const T> input, int64_t dim, bool reverse) {
  if constexpr (std::is_same_v<T, float>) {
    if (const Axis axis(input, dim); axis.inner == 1 && !reverse && out.numel() == input.numel()) {
      return parallel_for(input.numel() ? axis.outer : 0, grain_for(axis.length), [&](int64_t row, int64_t end) {
        for (const auto lanes = std::make_index_sequence<simd::kLanes<double>>(); row < end; ++row)
          sum_row(&out[row * axis.length], &input[row * axis.length], axis.length, lanes);
      });
    }
  }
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
