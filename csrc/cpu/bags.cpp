// Sums and inner products of chosen rows of a table, without a copy of each row on the way. These are the kernels of
// `EmbeddingBag` and of the sparse products, whose indices anyone may have changed: each is tested where it is used.
#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kRun = 32;    // rows that are added up before their sum joins the float64 totals
constexpr int64_t kAhead = 12;  // the rows are scattered, so each is asked for this many turns before its own
constexpr int kTile = 8;        // vectors of a sum that stay in registers

inline int64_t checked_row(int64_t index, int64_t rows) {
  require<ErrorKind::Index>(0 <= index && index < rows, "index ", +index, " is not one of the ", +rows, " rows");
  return index;
}

// Unsigned, because the index has not been tested yet.
[[gnu::always_inline]] inline void prefetch_row(const void* table, uint64_t index, uint64_t pitch, int64_t bytes) {
  const uintptr_t row = reinterpret_cast<uintptr_t>(table) + index * pitch;
  for (int64_t at = 0; at < bytes; at += 64) simd::prefetch(reinterpret_cast<const void*>(row + at));
}

template <class T>
struct Terms {
  const char* table;
  int64_t rows, width, pitch, step;  // the last two in bytes
  const int64_t* indices;
  const T* factors;
  int64_t count, padding;

  // Columns from `column` on: `vectors` of them, of which the last has only `lanes` if `partial`.
  template <int vectors, bool partial = false>
  void sum_tile(T* sums, int64_t first, int64_t last, int64_t column, int lanes = 0) const {
    constexpr int kLanes = simd::kLanes<T>;
    const char* start = table + column * sizeof(T);
    simd::Vector<T> tile[vectors] = {};
    for (int64_t i = first; i < last; ++i) {
      prefetch_row(start, indices[std::min(i + kAhead, count - 1)], pitch, vectors * simd::kBytes);
      const int64_t index = checked_row(indices[i], rows);
      if (index == padding) continue;
      const T* row = reinterpret_cast<const T*>(start + index * pitch);
      const auto factor = simd::broadcast<T>(factors ? factors[i] : 1);
      RL_UNROLL
      for (int v = 0; v < vectors; ++v)
        tile[v] = simd::fma(factor, partial ? simd::load_partial(row, lanes) : simd::load(row + v * kLanes), tile[v]);
    }
    if constexpr (partial) return simd::store_partial(sums + column, tile[0], lanes);
    RL_UNROLL
    for (int v = 0; v < vectors; ++v) simd::store(sums + column + v * kLanes, tile[v]);
  }

  void sum(T* sums, int64_t first, int64_t last) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (step == sizeof(T) && width > 1) {
        constexpr int kLanes = simd::kLanes<T>;
        int64_t column = 0;
        for (; width - column >= kTile * kLanes; column += kTile * kLanes) sum_tile<kTile>(sums, first, last, column);
        if (width - column >= 4 * kLanes) sum_tile<4>(sums, first, last, column), column += 4 * kLanes;
        if (width - column >= 2 * kLanes) sum_tile<2>(sums, first, last, column), column += 2 * kLanes;
        if (width - column >= kLanes) sum_tile<1>(sums, first, last, column), column += kLanes;
        if (width > column) sum_tile<1, true>(sums, first, last, column, width - column);
        return;
      }
    }
    for (int64_t j = 0; j < width; ++j) {
      T total{};
      for (int64_t i = first; i < last; ++i)
        if (const int64_t index = checked_row(indices[i], rows); index != padding) {
          const T item = load<T>(table + index * pitch + j * step);
          total = total + (factors ? factors[i] * item : item);
        }
      sums[j] = total;
    }
  }
};

// Row `bag` of `out` gets the rows that the indices from `bounds[bag]` to `bounds[bag + 1]` name, but for `padding`.
template <class T>
void bag_sums(Dense<T> out, RawInput table, Dense<const int64_t> indices, Dense<const int64_t> bounds,
              Dense<const T> factors, int64_t padding) {
  const int64_t bags = bounds.numel() - 1, count = indices.numel();
  require(table.ndim == 2 && table.type == scalar_type_of<T>() && out.numel() == bags * table.size(1) &&
              (!factors || factors.numel() == count),
          "the operands disagree");
  const int64_t width = table.size(1), item = sizeof(T);
  const Terms<T> terms{
      table.data,      table.size(0), width,  table.stride(0) * item, table.stride(1) * item, indices.items(),
      factors.items(), count,         padding};
  parallel_for(bags, grain_for(width * (1 + count / std::max<int64_t>(bags, 1))), [&](int64_t begin, int64_t end) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    const Scratch<Total> totals(width);
    for (int64_t bag = begin; bag < end; ++bag) {
      T* sums = &out[bag * width];
      const int64_t first = std::clamp<int64_t>(bounds[bag], 0, count),
                    last = std::clamp(bounds[bag + 1], first, count);
      terms.sum(sums, first, std::min(first + kRun, last));
      if (last - first <= kRun) continue;
      std::copy_n(sums, width, totals.data());
      for (int64_t run = first + kRun; run < last; run += kRun) {
        terms.sum(sums, run, std::min(run + kRun, last));
        for (int64_t j = 0; j < width; ++j) totals[j] = totals[j] + sums[j];
      }
      std::copy_n(totals.data(), width, sums);
    }
  });
}
RL_KERNEL(bag_sums, Numbers);

template <class T>
T inner_product(const T* a, const T* b, int64_t width) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int kLanes = simd::kLanes<T>;
    simd::Vector<T> even{}, odd{};
    int64_t j = 0;
    for (; width - j >= 2 * kLanes; j += 2 * kLanes) {
      even = simd::fma(simd::load(a + j), simd::load(b + j), even);
      odd = simd::fma(simd::load(a + j + kLanes), simd::load(b + j + kLanes), odd);
    }
    for (; j < width; j += kLanes) {
      const int lanes = std::min<int64_t>(kLanes, width - j);
      even = simd::fma(simd::load_partial(a + j, lanes), simd::load_partial(b + j, lanes), even);
    }
    return simd::sum(even + odd);
  } else {
    T total{};
    for (int64_t j = 0; j < width; ++j) total = total + a[j] * b[j];
    return total;
  }
}

// `out[i]` gets the sum of the products of row `left_rows[i]` of `left` and row `right_rows[i]` of `right`.
template <class T>
void row_products(Dense<T> out, Dense<const T> left, Dense<const T> right, Dense<const int64_t> left_rows,
                  Dense<const int64_t> right_rows) {
  const int64_t count = out.numel();
  require(left.ndim == 2 && right.ndim == 2 && left.size(1) == right.size(1) && left_rows.numel() == count &&
              right_rows.numel() == count,
          "the operands disagree");
  const int64_t width = left.size(1), pitch = width * sizeof(T), fetched = std::min<int64_t>(pitch, 512);
  parallel_for(count, grain_for(width + 8), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (const int64_t next = i + kAhead; next < end) {
        if (left_rows[next] != left_rows[next - 1]) prefetch_row(left.data, left_rows[next], pitch, fetched);
        if (right_rows[next] != right_rows[next - 1]) prefetch_row(right.data, right_rows[next], pitch, fetched);
      }
      out[i] = inner_product(&left[checked_row(left_rows[i], left.size(0)) * width],
                             &right[checked_row(right_rows[i], right.size(0)) * width], width);
    }
  });
}
RL_KERNEL(row_products, Numbers);

// As `bag_sums`, for the terms that `order` lists, but `chosen` gets the number of the first extreme one. NaN wins.
template <class T>
void extreme_terms(Dense<const T> factors, Dense<const T> table, Dense<int64_t> chosen, Dense<const int64_t> order,
                   Dense<const int64_t> bounds, Dense<const int64_t> indices, bool largest) {
  const int64_t bags = bounds.numel() - 1, count = indices.numel();
  require(
      table.ndim == 2 && chosen.numel() == bags * table.size(1) && factors.numel() == count && order.numel() == count,
      "the operands disagree");
  const int64_t width = table.size(1);
  parallel_for(bags, grain_for(width * (1 + count / std::max<int64_t>(bags, 1))), [&](int64_t begin, int64_t end) {
    const Scratch<T> scratch(width);
    T* best = scratch.data();
    for (int64_t bag = begin; bag < end; ++bag) {
      int64_t* winners = &chosen[bag * width];
      std::fill_n(winners, width, count);
      std::fill_n(best, width, T{});
      const int64_t first = std::max<int64_t>(bounds[bag], 0), last = std::min(bounds[bag + 1], count);
      for (int64_t i = first; i < last; ++i) {
        const int64_t ahead = checked_row(order[std::min(i + kAhead, count - 1)], count);
        prefetch_row(table.data, indices[ahead], width * sizeof(T), std::min<int64_t>(width * sizeof(T), 512));
        const int64_t at = checked_row(order[i], count);
        const T *row = &table[checked_row(indices[at], table.size(0)) * width], factor = factors[at];
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) {
          const T term = factor * row[j], held = best[j];
          const bool wins = (i == first) | ((held == held) & !(largest ? term <= held : term >= held));
          best[j] = wins ? term : held;
          winners[j] = wins ? at : winners[j];
        }
      }
    }
  });
}
RL_KERNEL(extreme_terms, Reals);

// A counting sort: `order` gets the positions of `keys` by rising key, and `bounds` where each key's positions start.
void group_by_key(Dense<int64_t> order, Dense<int64_t> bounds, Dense<const int64_t> keys) {
  const int64_t count = keys.numel(), groups = bounds.numel() - 1;
  require(groups >= 0 && order.numel() == count, "the operands disagree");
  std::fill_n(bounds.items(), groups + 1, 0);
  for (int64_t i = 0; i < count; ++i) ++bounds[checked_row(keys[i], groups)];
  for (int64_t group = 0; group < groups; ++group) bounds[group + 1] += bounds[group];
  for (int64_t i = count - 1; i >= 0; --i) order[checked_row(--bounds[checked_row(keys[i], groups)], count)] = i;
}
RL_UNTYPED_KERNEL(group_by_key);

}  // namespace
}  // namespace rushlight::cpu
