// The functions of `declare/maths.py`. The real ones are CUDA's own.
#pragma once

#include "types.cuh"

template <class T>
RL_INLINE T highest() {
  return is_float<T> ? T(HUGE_VAL) : T(0x7fffffffffffffff);
}

template <class T>
RL_INLINE T lowest() {
  return is_float<T> ? T(-HUGE_VAL) : is_same<T, bool> ? T(0) : T(-0x7fffffffffffffff - 1);
}

namespace maths {

// The long float64 routines are called rather than inlined, which keeps compiling short.
#define RL_UNARY(name, linkage)                          \
  RL_INLINE float name(float x) { return ::name##f(x); } \
  linkage double name(double x) { return ::name(x); }
#define RL_BINARY(name, linkage)                                     \
  RL_INLINE float name(float x, float y) { return ::name##f(x, y); } \
  linkage double name(double x, double y) { return ::name(x, y); }
#define RL_CALLED RL_OUTLINE inline
RL_UNARY(ceil, RL_INLINE)
RL_UNARY(floor, RL_INLINE)
RL_UNARY(rint, RL_INLINE)
RL_UNARY(trunc, RL_INLINE)
RL_UNARY(acos, RL_CALLED)
RL_UNARY(acosh, RL_CALLED)
RL_UNARY(asin, RL_CALLED)
RL_UNARY(asinh, RL_CALLED)
RL_UNARY(atan, RL_CALLED)
RL_UNARY(atanh, RL_CALLED)
RL_UNARY(cos, RL_CALLED)
RL_UNARY(cosh, RL_CALLED)
RL_UNARY(erf, RL_CALLED)
RL_UNARY(erfc, RL_CALLED)
RL_UNARY(exp, RL_CALLED)
RL_UNARY(exp2, RL_CALLED)
RL_UNARY(expm1, RL_CALLED)
RL_UNARY(lgamma, RL_CALLED)
RL_UNARY(log, RL_CALLED)
RL_UNARY(log10, RL_CALLED)
RL_UNARY(log1p, RL_CALLED)
RL_UNARY(log2, RL_CALLED)
RL_UNARY(sin, RL_CALLED)
RL_UNARY(sinh, RL_CALLED)
RL_UNARY(sqrt, RL_CALLED)
RL_UNARY(tan, RL_CALLED)
RL_UNARY(tanh, RL_CALLED)
RL_BINARY(copysign, RL_INLINE)
RL_BINARY(atan2, RL_CALLED)
RL_BINARY(fmod, RL_CALLED)
RL_BINARY(hypot, RL_CALLED)
RL_BINARY(nextafter, RL_CALLED)
RL_BINARY(pow, RL_CALLED)

template <class T>
RL_INLINE T fma(T a, T b, T c) {
  if constexpr (is_same<T, float>)
    return ::fmaf(a, b, c);
  else if constexpr (is_same<T, double>)
    return ::fma(a, b, c);
  else
    return a * b + c;
}

template <class T>
RL_INLINE auto real(T x) {
  if constexpr (is_complex<T>)
    return x.re;
  else
    return x;
}

template <class T>
RL_INLINE auto imag(T x) {
  if constexpr (is_complex<T>)
    return x.im;
  else
    return T(0);
}

template <class T>
RL_INLINE T conj(T x) {
  if constexpr (is_complex<T>)
    return {x.re, -x.im};
  else
    return x;
}

template <class T>
RL_INLINE auto abs(T x) {
  if constexpr (is_complex<T>)
    return hypot(x.re, x.im);
  else if constexpr (is_float<T>)
    return copysign(x, T(1));
  else
    return T(x < 0 ? 0 - uint64_t(x) : x);
}

template <class T>
RL_INLINE bool isnan(T x) {
  return x != x;
}

template <class T>
RL_INLINE bool isinf(T x) {
  if constexpr (is_complex<T>)
    return isinf(x.re) || isinf(x.im);
  else
    return is_float<T> && abs(x) == highest<T>();
}

template <class T>
RL_INLINE bool signbit(T x) {
  if constexpr (is_float<T>)
    return copysign(T(1), x) < 0;
  else
    return int64_t(x) < 0;
}

template <class T>
RL_INLINE T maximum(T a, T b) {
  return isnan(a) || b < a ? a : b;
}

template <class T>
RL_INLINE T minimum(T a, T b) {
  return isnan(a) || a < b ? a : b;
}

template <class T>
RL_INLINE T multiply(T a, T b) {
  return a * b;
}

template <class T>
RL_INLINE T divide(T a, T b) {
  return a / b;
}

RL_CALLED int64_t divide(int64_t a, int64_t b) { return b == 0 || b == -1 ? uint64_t(a) * b : a / b; }
RL_CALLED int64_t fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
RL_INLINE int64_t shift_left(int64_t x, int64_t by) { return uint64_t(by) < 64 ? uint64_t(x) << by : 0; }
RL_INLINE int64_t shift_right(int64_t x, int64_t by) { return x >> (uint64_t(by) < 64 ? by : 63); }

// A negative exponent gives the quotient, truncated.
RL_CALLED int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (uint64_t left = exponent, power = base; left; left >>= 1, power *= power)
    if (left & 1) result *= power;
  return result;
}

template <class T>
RL_INLINE T normal_cdf(T x) {
  return erfc(x * T(-0.7071067811865476)) / 2;
}

template <class T>
RL_INLINE T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

}  // namespace maths

#include "complex.cuh"
