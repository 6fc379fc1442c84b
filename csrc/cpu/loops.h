// What the generated loops are written in terms of.
#pragma once

#include "cpu/kernel.h"
#include "cpu/maths.h"

// Before the loop of a formula so cheap that counting would take as long. Clang unrolls such loops by itself.
#if defined(__clang__) || defined(__AVX512F__)
#define RL_CHEAP_LOOP _Pragma("omp simd")
#else
#define RL_CHEAP_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

namespace rushlight::cpu {

#if defined(__AVX512F__)
constexpr int kFloatLanes = 16;
#else
constexpr int kFloatLanes = 8;
#endif

template <class T>
constexpr ScalarType stored_type = scalar_type_of<std::conditional_t<std::is_same_v<T, bool>, Bool, T>>();

template <class T>
Stored<T>* items(const char* bytes) {
  return reinterpret_cast<Stored<T>*>(const_cast<char*>(bytes));
}

template <class T>
T parameter(const Scalar& value) {
  return value.is_none() ? T() : T(value.to<std::conditional_t<std::is_same_v<T, bool>, Bool, T>>());
}

// Runs `quick` on each block of positions that are all `usual`, and `general` on the others. See Note [Usual
// arguments].
template <class Usual, class Quick, class General>
RL_INLINE void by_blocks(int64_t length, Usual usual, Quick quick, General general) {
  for (int64_t begin = 0, end; begin < length; begin = end) {
    end = std::min(length, begin + 512);
    int unusual = 0;
#pragma omp simd reduction(| : unusual)
    for (int64_t i = begin; i < end; ++i) unusual |= usual(i) ? 0 : -1;
    unusual ? general(begin, end) : quick(begin, end);
  }
}

bool add_formula(const char* name, ScalarType compute, const PointwiseBody* pointwise, const ReductionBody* reduction);

// `Types` are those of the result and of each operand.
template <class T, auto loop, int parameter_count, class... Types>
bool add_pointwise(const char* name) {
  static constexpr PointwiseBody body{loop, sizeof...(Types) - 1, parameter_count, {stored_type<Types>...}};
  return add_formula(name, stored_type<T>, &body, nullptr);
}

// The loops of a reduction. `Fold` has the types Input, Total and Result, and start, element, combine and finish.
// If its elements are the inputs themselves, it also has join, which is combine in the input's type, and kAdds
// if that is a plain sum.
template <class Fold>
struct FoldLoops {
  using Input = typename Fold::Input;
  using Total = typename Fold::Total;

  static void start(char* totals, int64_t count) { std::fill_n(items<Total>(totals), count, Fold::start()); }

  // Real floats are folded four at a time, which shortens the chains and, with join, widens only once.
  static constexpr bool kInFours = std::is_floating_point_v<Input> && std::is_floating_point_v<Total>;

  static Total four(const Stored<Input>* run, int64_t apart) {
    const Input a = run[0], b = run[apart], c = run[2 * apart], d = run[3 * apart];
    if constexpr (requires { Fold::join(a, b); })
      return Fold::join(Fold::join(a, b), Fold::join(c, d));
    else
      return Fold::combine(Fold::combine(Fold::element(a), Fold::element(b)),
                           Fold::combine(Fold::element(c), Fold::element(d)));
  }

  // Complex numbers add as their parts do. Says how many it has taken.
  static int64_t add_parts(Total& total, const Input* run, int64_t count) {
    if (count < 64) return 0;
    Real<Total> lanes[32] = {};
    for (int64_t i = 0; i + 64 <= count; i += 64) {
      const auto* parts = reinterpret_cast<const Real<Input>*>(run + i);
#pragma omp simd
      for (int lane = 0; lane < 32; ++lane)
        lanes[lane] += (parts[lane] + parts[lane + 32]) + (parts[lane + 64] + parts[lane + 96]);
    }
    for (int lane = 0; lane < 32; lane += 2) total += Total(lanes[lane], lanes[lane + 1]);
    return count - count % 64;
  }

  // Memory streams faster for several rows at once. Their lanes then share the registers.
  static constexpr int kAbreast = kInFours ? 4 : 1;
  static constexpr int kLanes = kAbreast > 1 ? kFloatLanes : sizeof(Total) == 1 ? 64 : 32;

  // Folding into many lanes at once lets the compiler vectorise without reordering anything.
  template <int kRows>
  static void fold_abreast(Stored<Total>* totals, const char* input, int64_t pitch, int64_t count) {
    const auto run = [=](int row) { return items<Input>(input + row * pitch); };
    int64_t i = 0;
    if constexpr (is_complex<Total>) {  // the compiler would keep their lanes in memory
      Total total = totals[0];
      if constexpr (requires { Fold::kAdds; }) i = add_parts(total, run(0), count);
      for (; i + 4 <= count; i += 4) total = Fold::combine(total, four(run(0) + i, 1));
      totals[0] = total;
    } else if (count >= kLanes) {
      Stored<Total> lanes[kRows][kLanes];
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) std::fill_n(lanes[row], kLanes, Fold::start());
      const auto absorb = [&](auto term) {
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
#pragma omp simd
          for (int lane = 0; lane < kLanes; ++lane)
            lanes[row][lane] = Fold::combine(lanes[row][lane], term(run(row) + i + lane));
        }
      };
      for (; kInFours && i + 4 * kLanes <= count; i += 4 * kLanes) absorb([](auto* at) { return four(at, kLanes); });
      for (; i + kLanes <= count; i += kLanes) absorb([](auto* at) { return Fold::element(*at); });
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 6
        for (int half = kLanes / 2; half; half /= 2) {
#pragma omp simd
          for (int lane = 0; lane < half; ++lane)
            lanes[row][lane] = Fold::combine(lanes[row][lane], lanes[row][lane + half]);
        }
        totals[row] = Fold::combine(totals[row], lanes[row][0]);
      }
    }
    for (int row = 0; row < kRows; ++row) {
      Total total = totals[row];
      for (int64_t j = i; j < count; ++j) total = Fold::combine(total, Fold::element(run(row)[j]));
      totals[row] = total;
    }
  }

  static void fold_rows(char* totals, const char* input, int64_t pitch, int64_t rows, int64_t count) {
    int64_t row = 0;
    if constexpr (kAbreast > 1)
      for (; row + kAbreast <= rows; row += kAbreast)
        fold_abreast<kAbreast>(items<Total>(totals) + row, input + row * pitch, pitch, count);
    for (; row < rows; ++row) fold_abreast<1>(items<Total>(totals) + row, input + row * pitch, pitch, count);
  }

  static void fold_columns(char* bytes, const char* input, int64_t pitch, int64_t rows, int64_t count) {
    Stored<Total>* totals = items<Total>(bytes);
    int64_t row = 0;
    const int64_t apart = pitch / int64_t(sizeof(Input));
    for (; kInFours && row + 8 <= rows; row += 8) {
      const Stored<Input>* run = items<Input>(input + row * pitch);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i)
        totals[i] = Fold::combine(totals[i], Fold::combine(four(run + i, apart), four(run + 4 * apart + i, apart)));
    }
    if (kInFours && row + 4 <= rows) {
      const Stored<Input>* run = items<Input>(input + row * pitch);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) totals[i] = Fold::combine(totals[i], four(run + i, apart));
      row += 4;
    }
    for (; row < rows; ++row) {
      const Stored<Input>* run = items<Input>(input + row * pitch);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) totals[i] = Fold::combine(totals[i], Fold::element(run[i]));
    }
  }

  static void merge(char* totals, const char* others, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      items<Total>(totals)[i] = Fold::combine(items<Total>(totals)[i], items<Total>(others)[i]);
  }

  static void finish(char* results, const char* totals, int64_t count, int64_t folded) {
    for (int64_t i = 0; i < count; ++i)
      items<typename Fold::Result>(results)[i] = Fold::finish(items<Total>(totals)[i], folded);
  }
};

template <class Fold>
bool add_reduction(const char* name) {
  using Loops = FoldLoops<Fold>;
  static constexpr ReductionBody body{Loops::start,
                                      Loops::fold_rows,
                                      Loops::fold_columns,
                                      Loops::merge,
                                      Loops::finish,
                                      stored_type<typename Fold::Input>,
                                      stored_type<typename Fold::Total>,
                                      stored_type<typename Fold::Result>};
  return add_formula(name, body.input_type, nullptr, &body);
}

}  // namespace rushlight::cpu
