// Folding and visiting the lines that run along one dimension of a dense tensor: the loops of softmax and the norms.
//
// Lines are taken a few at a time, pass by pass. Short rows then overlap one another's long chains of latency, and
// columns are read in runs long enough for the caches. What a fold finds is kept in slots: one for each row, the same
// in every lane, or one for each vector of columns. So a kernel is written once for `Rows` and `Columns`.
#pragma once

#include <array>
#include <functional>
#include <limits>

#include "core/scalar_type.h"
#include "core/small_vector.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace rushlight::cpu {

constexpr int kSlots = 16;
constexpr int64_t kSumBlock = 256;  // vectors that are added before their sum moves into a wider type

template <class T>
using Slots = std::array<simd::Vector<T>, kSlots>;
template <class T>
using WideVector = simd::Vector<Wide<T>, simd::kLanes<T>>;

// `count` adjacent elements, a vector's worth at most.
template <class T>
struct Step {
  using Vector = simd::Vector<T>;

  // Visits the columns from `begin` to `end` of the row that starts at `row`.
  template <class Visit>
  static void walk(int64_t row, int64_t begin, int64_t end, int slot, int slot_step, Visit visit) {
    for (; begin + simd::kLanes<T> <= end; begin += simd::kLanes<T>, slot += slot_step)
      visit(Step{row, begin, simd::kLanes<T>, slot});
    if (begin < end) visit(Step{row, begin, static_cast<int>(end - begin), slot});
  }

  // Folds a term for each step of one slot into `total`. Four meet first, which shortens the chain of latency.
  template <class Term, class Combine>
  static void fold(int64_t row, int64_t begin, int64_t end, int slot, Vector& total, Term term, Combine combine) {
    constexpr int kLanes = simd::kLanes<T>;
    for (; begin + 4 * kLanes <= end; begin += 4 * kLanes) {
      Vector terms[4];
      RL_UNROLL for (int i = 0; i < 4; ++i) terms[i] = term(Step{row, begin + i * kLanes, kLanes, slot});
      total = combine(total, combine(combine(terms[0], terms[1]), combine(terms[2], terms[3])));
    }
    walk(row, begin, end, slot, 0, [&](Step at) { total = combine(total, term(at)); });
  }

  Vector operator()(const T* data) const { return simd::load_partial(data + row + column, count); }
  Vector operator()(const Slots<T>& slots) const { return slots[slot]; }
  void store(T* data, Vector values) const { simd::store_partial(data + row + column, values, count); }
  [[gnu::always_inline]] void prefetch(const T* data) const { simd::prefetch(data + row + column); }
  Step in_first_row() const { return {0, column, count, slot}; }

  // `values` in the lanes that the step covers, and `rest` in the others.
  Vector only(Vector values, T rest) const {
    if (count == simd::kLanes<T>) return values;
    Vector lanes;
    for (int lane = 0; lane < simd::kLanes<T>; ++lane) lanes[lane] = lane;
    return lanes < static_cast<T>(count) ? values : simd::broadcast(rest);
  }

  // A NaN may or may not win.
  static constexpr auto larger = [](Vector peak, Vector values) { return values > peak ? values : peak; };
  Vector or_lowest(const T* data) const { return only((*this)(data), -std::numeric_limits<T>::infinity()); }

  int64_t row, column;
  int count, slot;
};

// `slots` consecutive rows.
template <class T>
struct Rows {
  using Vector = simd::Vector<T>;

  // Calls `body(rows, first)` on batches of the rows from `begin` to `end`.
  template <class Body>
  static void batches(int64_t begin, int64_t end, int64_t length, Body body) {
    const int64_t most = length <= 128 ? kSlots : 1 + 1024 / length;
    for (; begin < end; begin += most) body(Rows{length, static_cast<int>(std::min(most, end - begin))}, begin);
  }

  // The same for all of `count` rows, on several threads.
  template <class Body>
  static void in_parallel(int64_t count, int64_t length, Body body) {
    parallel_for(count, grain_for(2 * (length + simd::kLanes<T>)),
                 [&](int64_t begin, int64_t end) { batches(begin, end, length, body); });
  }

  template <class Visit>
  void each(Visit visit) const {
    for (int slot = 0; slot < slots; ++slot) Step<T>::walk(slot * length, 0, length, slot, 0, visit);
  }

  Slots<T> max(const T* data) const {
    Slots<T> peaks;
    for (int slot = 0; slot < slots; ++slot) {
      Vector peak = simd::broadcast(-std::numeric_limits<T>::infinity());
      Step<T>::fold(
          slot * length, 0, length, slot, peak, [&](Step<T> at) { return at.or_lowest(data); }, Step<T>::larger);
      peaks[slot] = simd::broadcast(simd::max(peak));
    }
    return peaks;
  }

  // A row may go on in further pieces of the same length, each `apart` from the last.
  template <class Term>
  Slots<T> sum(Term term, int64_t pieces = 1, int64_t apart = 0) const {
    constexpr int64_t kBlock = kSumBlock * simd::kLanes<T>;
    Slots<T> sums;
    for (int slot = 0; slot < slots; ++slot) {
      WideVector<T> total{};
      Vector block{};
      for (int64_t piece = 0, pending = 0; piece < pieces; ++piece) {
        for (int64_t begin = 0; begin < length; begin += kBlock) {
          if (pending >= kBlock) {
            total += __builtin_convertvector(std::exchange(block, Vector{}), WideVector<T>);
            pending = 0;
          }
          const int64_t end = std::min(length, begin + kBlock);
          Step<T>::fold(
              slot * length + piece * apart, begin, end, slot, block, [&](Step<T> at) { return at.only(term(at), 0); },
              std::plus());
          pending += end - begin;
        }
      }
      if (pieces * length > kBlock) block += __builtin_convertvector(total, Vector);
      sums[slot] = simd::broadcast(simd::sum(block));
    }
    return sums;
  }

  int64_t count() const { return slots; }
  const T* next(const T* data) const { return data + slots * length; }  // where the following batch starts

  // A slot's part of an array that has one number for each line.
  Vector get(const T* array, int slot) const { return simd::broadcast(array[slot]); }
  void put(T* array, int slot, Vector values) const { array[slot] = values[0]; }
  Vector first(const T* data, int slot) const { return simd::broadcast(data[slot * length]); }

  int64_t length;
  int slots;
};

// `width` adjacent columns, whose elements are `pitch` apart. The functions are those of `Rows`.
template <class T>
struct Columns {
  using Vector = simd::Vector<T>;
  static constexpr int64_t kLanes = simd::kLanes<T>;

  // Calls `body(columns, matrix, first)` on batches of the columns of `count` matrices.
  template <class Body>
  static void in_parallel(int64_t count, int64_t length, int64_t pitch, Body body) {
    const int64_t vectors = ceil_div(pitch, kLanes), share = ceil_div(count * vectors, thread_count());
    const int64_t most = kLanes * std::min<int64_t>({kSlots, vectors, share}), batches = ceil_div(pitch, most);
    parallel_for(count * batches, grain_for(2 * length * most), [&](int64_t begin, int64_t end) {
      for (int64_t batch = begin; batch < end; ++batch) {
        const int64_t first = batch % batches * most, width = std::min(most, pitch - first);
        body(Columns{length, pitch, width, static_cast<int>(ceil_div(width, kLanes))}, batch / batches, first);
      }
    });
  }

  template <class Visit>
  void each(Visit visit) const {
    for (int64_t row = 0; row < length; ++row) Step<T>::walk(row * pitch, 0, width, 0, 1, visit);
  }

  Slots<T> max(const T* data) const {
    Slots<T> peaks;
    std::fill_n(peaks.begin(), slots, simd::broadcast(-std::numeric_limits<T>::infinity()));
    each([&](Step<T> at) { peaks[at.slot] = at.larger(at(peaks), at.or_lowest(data)); });
    return peaks;
  }

  template <class Term>
  Slots<T> sum(Term term, int64_t /* pieces: always one */ = 1, int64_t = 0) const {
    Slots<T> sums;
    WideVector<T> totals[kSlots];
    std::fill_n(totals, slots, WideVector<T>{});
    for (int64_t begin = 0; begin < length; begin += kSumBlock) {
      std::fill_n(sums.begin(), slots, Vector{});
      for (int64_t row = begin; row < std::min(length, begin + kSumBlock); ++row)
        Step<T>::walk(row * pitch, 0, width, 0, 1, [&](Step<T> at) { sums[at.slot] += term(at); });
      for (int slot = 0; slot < slots; ++slot) totals[slot] += __builtin_convertvector(sums[slot], WideVector<T>);
    }
    for (int slot = 0; slot < slots; ++slot) sums[slot] = __builtin_convertvector(totals[slot], Vector);
    return sums;
  }

  int64_t count() const { return width; }
  const T* next(const T* data) const { return data + width; }
  Vector get(const T* array, int slot) const { return step(slot)(array); }
  void put(T* array, int slot, Vector values) const { step(slot).store(array, values); }
  Vector first(const T* data, int slot) const { return get(data, slot); }
  Step<T> step(int slot) const {
    return {0, slot * kLanes, static_cast<int>(std::min(kLanes, width - slot * kLanes)), slot};
  }

  int64_t length, pitch, width;
  int slots;
};

// Applies a vectorisable function to each lane.
template <class V, class Function>
inline V by_lane(V values, Function function) {
  using T = std::remove_reference_t<decltype(values[0])>;
  T lanes[simd::kLanes<T>];
  simd::store(lanes, values);
#pragma omp simd
  for (int lane = 0; lane < simd::kLanes<T>; ++lane) lanes[lane] = function(lanes[lane]);
  return simd::load(lanes);
}

}  // namespace rushlight::cpu
