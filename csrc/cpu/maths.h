// Scalar mathematics for formulas and kernels, written without branches or calls so that loops over it vectorise.
//
// The float32 functions, and the commonest float64 ones, are ours: each reduces its argument and evaluates
// a polynomial fitted for the least relative error, and is within a few units in the last place everywhere. The other
// float64 functions and the complex ones come from the standard library.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdlib>
#include <initializer_list>
#include <limits>
#include <numbers>

#include "core/scalar_type.h"

#define RL_INLINE [[gnu::always_inline]] inline

namespace rushlight::cpu {

// How a compute type lies in memory. A bool is a byte, of which any value but zero is true.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
constexpr T lowest() {
  return std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::min();
}

template <class T>
constexpr T highest() {
  return std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
}

}  // namespace rushlight::cpu

namespace rushlight::cpu::maths {

using std::acosh, std::asinh, std::atanh, std::cosh, std::lgamma, std::nextafter, std::sinh;
using std::ceil, std::copysign, std::floor, std::rint, std::sqrt, std::trunc;

// The standard function, for the types that have no overload below.
#define RL_FALL_BACK(name) \
  inline auto name(auto... arguments) { return std::name(arguments...); }
RL_FALL_BACK(acos)
RL_FALL_BACK(asin)
RL_FALL_BACK(atan)
RL_FALL_BACK(atan2)
RL_FALL_BACK(cos)
RL_FALL_BACK(erf)
RL_FALL_BACK(erfc)
RL_FALL_BACK(exp)
RL_FALL_BACK(hypot)
RL_FALL_BACK(log)
RL_FALL_BACK(log10)
RL_FALL_BACK(sin)
RL_FALL_BACK(tan)
RL_FALL_BACK(tanh)
#undef RL_FALL_BACK

template <class T>
concept Complex = is_complex<T>;
template <class T>
concept Float = std::floating_point<T>;

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
constexpr bool kFuses = true;
#else
constexpr bool kFuses = false;
#endif

// a * b + c, rounded once where the instruction set can.
template <class T>
RL_INLINE T fma(T a, T b, T c) {
  if constexpr (kFuses && Float<T>) return std::fma(a, b, c);
  return a * b + c;
}

template <class T>
RL_INLINE Real<T> real(T x) {
  if constexpr (Complex<T>)
    return x.real();
  else
    return x;
}

template <class T>
RL_INLINE Real<T> imag(T x) {
  if constexpr (Complex<T>)
    return x.imag();
  else
    return 0;
}

template <class T>
RL_INLINE T conj(T x) {
  if constexpr (Complex<T>)
    return {x.real(), -x.imag()};
  else
    return x;
}

// Without the standard product's rescue of infinities from NaN, which would keep loops scalar.
template <Complex T>
RL_INLINE T multiply(T a, T b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class T>
RL_INLINE Real<T> abs(T x) {
  return static_cast<Real<T>>(std::abs(x));
}

template <class T>
RL_INLINE bool isnan(T x) {
  return x != x;
}

template <class T>
RL_INLINE bool isinf(T x) {
  if constexpr (Complex<T>)
    return isinf(x.real()) || isinf(x.imag());
  else
    return Float<T> && abs(x) == kInfinity<T>;
}

template <class T>
RL_INLINE bool signbit(T x) {
  if constexpr (Float<T>)
    return copysign(T(1), x) < 0;
  else
    return static_cast<int64_t>(x) < 0;
}

template <class T>
RL_INLINE T maximum(T a, T b) {
  const T larger = b < a ? a : b;
  return isnan(a) ? a : larger;
}

template <class T>
RL_INLINE T minimum(T a, T b) {
  const T smaller = a < b ? a : b;
  return isnan(a) ? a : smaller;
}

// Note [Usual arguments]: a few functions are much quicker for the arguments that nearly always occur, and select
// between two methods by one of these tests. A loop that has made the test first is compiled with the quick one alone.
template <class T>
RL_INLINE bool is_usual_angle(T x) {
  return kFuses && abs(x) < (sizeof(T) == 4 ? 0x1p16f : 0x1p28f);
}

template <class T>
RL_INLINE bool is_usual_division(T a, T b) {
  if constexpr (std::integral<T>)
    return (((uint64_t(a) + (1 << 30)) | (uint64_t(b) + (1 << 30))) >> 31 == 0) && b != 0;
  else
    return kFuses && abs(a) < abs(b) * (1 / (4 * std::numeric_limits<T>::epsilon()));
}

// Vectors divide only floats. The processor traps on a divisor of 0, and on the lowest integer over -1.
template <class T>
RL_INLINE T divide(T a, T b) {
  if constexpr (std::integral<T>) {
    if (is_usual_division(a, b)) return int32_t(double(int32_t(a)) / int32_t(b));
    return b == 0 || b == T(-1) ? a * b : a / b;
  } else {
    return a / b;
  }
}

// Exact. For floats, multiples of b go 28 bits of the quotient at a time, because such products are exact as doubles.
template <class T>
RL_INLINE T fmod(T a, T b) {
  if constexpr (std::integral<T>) {
    if (is_usual_division(a, b)) return int32_t(a) - int32_t(divide(a, b)) * int32_t(b);
    return b == 0 || b == T(-1) ? 0 : a % b;
  } else if (is_usual_division(a, b)) {
    const T rest = fma(-trunc(abs(a) / abs(b)), abs(b), abs(a));
    return abs(a) < abs(b) ? a : copysign(rest < 0 ? rest + abs(b) : rest, a);
  } else if constexpr (sizeof(T) == 4) {
    const double divisor = abs(b), inverse = 1 / divisor;
    double rest = abs(a), scale = 0x1p252;
#pragma GCC unroll 10
    for (int step = 0; step < 10; ++step, scale *= 0x1p-28)
      rest = fma(-rint(rest * (inverse * (1 / scale))), divisor * scale, rest);
    return abs(a) < abs(b) ? a : copysign(float(rest < 0 ? rest + divisor : rest), a);
  } else {
    return std::fmod(a, b);
  }
}

RL_INLINE float hypot(float x, float y) {
  const float length = sqrt(double(x) * x + double(y) * y);
  return isinf(x) || isinf(y) ? kInfinity<float> : length;
}

#ifndef RL_REAL_ONLY
RL_INLINE float abs(Complex64 z) { return hypot(z.real(), z.imag()); }

// Smith's method, in float64 so that nothing on the way overflows. Zero divides each part on its own.
RL_INLINE Complex64 divide(Complex64 z, Complex64 by) {
  const double a = z.real(), b = z.imag(), c = by.real(), d = by.imag();
  const bool flat = abs(c) >= abs(d);
  const double large = flat ? c : d, small = flat ? d : c, quotient = small / large, ratio = small == 0 ? 0 : quotient;
  const double scale = 1 / fma(small, ratio, large + 0.0), p = flat ? a : b, q = flat ? b : a;
  return {float(fma(q, ratio, p) * scale), float(fma(-p, ratio, q) * (flat ? scale : -scale))};
}
#endif

RL_INLINE int64_t shift_left(int64_t x, int64_t by) { return static_cast<uint64_t>(by) < 64 ? x << by : 0; }
RL_INLINE int64_t shift_right(int64_t x, int64_t by) { return x >> (static_cast<uint64_t>(by) < 64 ? by : 63); }

namespace detail {

// Coefficients from the constant term up.
template <class T, class... Rest>
RL_INLINE T polynomial(T x, T constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return constant;
  else
    return fma(polynomial(x, rest...), x, constant);
}

template <class T>
struct Format;

// kLn2High ends in enough zeros that its product with any exponent is exact.
template <>
struct Format<float> {
  using Bits = uint32_t;
  static constexpr Bits kMantissa = 23, kBias = 127;
  static constexpr float kLn2High = 0x1.62ep-1f, kLn2Low = 3.19461849e-5f, kExpLowest = -104, kExpHighest = 89;

  // (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
  RL_INLINE static float exp_tail(float r) {
    return polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f);
  }
  // (2 atanh(s) - 2 s) / s^3 of z = s^2, for |s| <= 3 - 2 sqrt(2).
  RL_INLINE static float log_tail(float z) { return polynomial(z, 0.66666776f, 0.39977583f, 0.29870808f); }
};

template <>
struct Format<double> {
  using Bits = uint64_t;
  static constexpr Bits kMantissa = 52, kBias = 1023;
  static constexpr double kLn2High = 0x1.62e42fefa2p-1, kLn2Low = 7.371002565167799e-13;
  static constexpr double kExpLowest = -746, kExpHighest = 710;

  RL_INLINE static double exp_tail(double r) {
    return polynomial(r, 0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, 0.0013888888888883737,
                      0.00019841269874873975, 2.480158732558584e-05, 2.755725533255441e-06, 2.7557273594799413e-07,
                      2.510524515390137e-08, 2.0914707069612355e-09);
  }
  RL_INLINE static double log_tail(double z) {
    return polynomial(z, 0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
                      0.18182889433757515, 0.15331711346672997, 0.14616576421644387);
  }
};

template <class T>
using Bits = typename Format<T>::Bits;

// Adding this rounds a number to an integer, which is then the low bits of the sum.
template <class T>
constexpr T kRounder = T(1.5) * (Bits<T>(1) << Format<T>::kMantissa);

// An exponential as 2^n (1 + fraction), with n in the low bits of `exponent`. Beyond the type's range it is garbage,
// which callers replace afterwards.
template <class T>
struct Exponential {
  Bits<T> exponent;
  T fraction;

  RL_INLINE static Exponential of(T x, T correction = -0.0) {
    const T rounded = fma(x, std::numbers::log2e_v<T>, kRounder<T>), n = rounded - kRounder<T>;
    const T r = fma(n, -Format<T>::kLn2Low, fma(n, -Format<T>::kLn2High, x) + correction);
    return {std::bit_cast<Bits<T>>(rounded), fma(r * r, Format<T>::exp_tail(r), r)};
  }
  RL_INLINE static T power(Bits<T> n) { return std::bit_cast<T>((n + Format<T>::kBias) << Format<T>::kMantissa); }

  // 2^n goes in as two factors, because it need not be a normal number itself.
  RL_INLINE T value() const {
    const T first = power(exponent >> 1);
    return fma(fraction, first, first) * power(exponent - (exponent >> 1));
  }
  // Only where 2^n is a normal number.
  RL_INLINE T less_one() const { return fma(fraction, power(exponent), power(exponent) - 1); }
};

// The logarithm of a positive, finite number as n ln(2) + rest, where |rest| <= ln(2) / 2.
template <class T>
struct Logarithm {
  T n, rest;

  RL_INLINE explicit Logarithm(T x) {
    constexpr auto kMantissa = Format<T>::kMantissa;
    constexpr auto kRootHalf = std::bit_cast<Bits<T>>(std::numbers::sqrt2_v<T> / 2),
                   kOne = std::bit_cast<Bits<T>>(T(1));
    const bool subnormal = x < std::numeric_limits<T>::min();
    const auto bits = std::bit_cast<Bits<T>>(subnormal ? x * T(0x1p64) : x) + (kOne - kRootHalf);
    const T biased = std::bit_cast<T>(std::bit_cast<Bits<T>>(kRounder<T>) + (bits >> kMantissa));
    n = biased - (subnormal ? kRounder<T> + Format<T>::kBias + 64 : kRounder<T> + Format<T>::kBias);
    const T f = std::bit_cast<T>((bits & ((Bits<T>(1) << kMantissa) - 1)) + kRootHalf) - 1;
    const T s = f / (f + 2);
    rest = fma(s, fma(s * s, Format<T>::log_tail(s * s), -f), f);  // 2 atanh(s), since 2 s = f - s f
  }

  RL_INLINE T value(T correction = -0.0) const {
    return fma(n, Format<T>::kLn2High, fma(n, Format<T>::kLn2Low, rest + correction));
  }
};

// `ordinary` where x is positive and finite, and otherwise what any logarithm of x is.
template <class T>
RL_INLINE T with_log_limits(T x, T ordinary) {
  const T above = x < kInfinity<T> ? ordinary : x, below = x == 0 ? -kInfinity<T> : kNaN<T>;
  return x > 0 ? above : below;
}

// sin(r) for |r| up to a little over pi / 2, where rounding could pass 1.
RL_INLINE float reduced_sine(float r) {
  const float z = r * r;
  const float sine = fma(r * z, polynomial(z, -0.1666666f, 0.008333069f, -0.00019809778f, 2.6061032e-06f), r);
  const float capped = 1 < sine ? 1 : sine;
  return -1 > capped ? -1 : capped;
}

// The angle from -pi / 2 to pi / 2 that has the sine of x + 2 pi phase. 1 / (2 pi) comes in pieces of 29 bits, whose
// products with a float are exact as doubles, so whole turns can be dropped after each piece, however large x is.
RL_INLINE float reduce_any_angle(double x, double phase) {
  double turns = phase;
#pragma GCC unroll 5
  for (const double piece : {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90, 0x1.b81b6c5p-119}) {
    const double product = x * piece;
    turns += product - rint(product);
    turns -= rint(turns);
  }
  const double mirrored = copysign(0.5, turns) - turns, last = x * 0x1.5993c439041fep-150;
  return 2 * std::numbers::pi * (abs(turns) > 0.25 ? mirrored - last : turns + last);
}

// The same for a usual angle, by taking away half turns, with pi in three pieces.
RL_INLINE float reduce_usual_angle(float x, float phase) {
  const float rounded = fma(x, std::numbers::inv_pi_v<float>, 2 * phase) + kRounder<float>;
  const float n = rounded - kRounder<float> - 2 * phase;
  const float r = fma(n, 0x1.ee59dap-49f, fma(n, 0x1.777a5cp-24f, fma(n, -0x1.921fb6p+1f, x)));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(r) ^ std::bit_cast<uint32_t>(rounded) << 31);
}

// sin(|x| + 2 pi phase).
RL_INLINE float shifted_sine(float x, float phase) {
  return reduced_sine(is_usual_angle(x) ? reduce_usual_angle(abs(x), phase) : reduce_any_angle(abs(x), phase));
}

// Whole quarter turns, and the rest in radians as a sum of two doubles.
struct Angle {
  double quarters, r, lost;
};

constexpr double kQuarter = std::numbers::pi / 2, kQuarterLow = 6.123233995736766e-17;

RL_INLINE Angle split_usual_angle(double x) {
  const double n = rint(x * (2 / std::numbers::pi)), high = fma(n, -kQuarter, x), low = n * kQuarterLow, r = high - low;
  return {n, r, fma(n, 1.4973849048591698e-33, (high - r - low) - fma(n, kQuarterLow, -low))};
}

// For x >= 0. 2 / pi comes in pieces of 48 bits, from the first that can give more than whole
// turns. Each product is split exactly, and sheds its whole quarter turns as it joins a sum of two doubles.
RL_INLINE Angle split_any_angle(double x) {
  static constexpr double kPieces[] = {0xa2f9836e4e44, 0x1529fc2757d1, 0xf534ddc0db62, 0x95993c439041, 0xfe5163abdebb,
                                       0xc561b7246e3a, 0x424dd2e00649, 0x2eea09d1921c, 0xfe1deb1cb129, 0xa73ee88235f5,
                                       0x2ebb4484e99c, 0x7026b45f7e41, 0x3991d6398353, 0x39f49c845f8b, 0xbdf9283b1ff8,
                                       0x97ffde05980f, 0xef2f118b5a0a, 0x6d1f6d367ecf, 0x27cb09b74f46, 0x3f669e5fea2d,
                                       0x7527bac7ebe5, 0xf17b3d0739f7, 0x8a5292ea6bfb, 0x5fb11f8d5d08, 0x56033046fc7b};
  const uint64_t exponent = std::bit_cast<uint64_t>(x) >> 52, excess = (exponent < 1077 ? 1077 : exponent) - 1077;
  const uint64_t first = excess * 1366 >> 16;  // over 48
  double quarters = 0, high = 0, low = 0, scaled = x * Exponential<double>::power(-48 * first);
  const auto add = [&](double term) __attribute__((always_inline)) {
    term = fma(rint(term / 4), -4.0, term);
    const double sum = high + term, taken = sum - high;
    low += (high - (sum - taken)) + (term - taken);
    high = sum - rint(sum);
    quarters += rint(sum);
  };
#pragma GCC unroll 5
  for (uint64_t i = 0; i < 5; ++i) {
    scaled *= 0x1p-48;
    const double piece = kPieces[first + i], product = scaled * piece, rest = fma(scaled, piece, -product);
    if (i < 4) add(product);
    if (i < 3) add(rest);
    if (i >= 3) low += i == 3 ? rest : product;
  }
  const double total = high + low, r = total * kQuarter;
  return {quarters, r, fma(low - (total - high), kQuarter, fma(total, kQuarterLow, fma(total, kQuarter, -r)))};
}

// sin(|x| + phase pi / 2).
RL_INLINE double shifted_sine(double x, double phase) {
  const Angle usual = split_usual_angle(abs(x)), any = split_any_angle(abs(x));
  const bool is_usual = is_usual_angle(x);
  const double quarters = phase + (is_usual ? usual.quarters : any.quarters), r = is_usual ? usual.r : any.r;
  const double lost = is_usual ? usual.lost : any.lost, z = r * r;
  const double sine =
      r + fma(r * z,
              polynomial(z, -0.16666666666666666, 0.008333333333333331, -0.0001984126984126504, 2.755731921932058e-06,
                         -2.50521062259944e-08, 1.6058530596645953e-10, -7.58663688282507e-13),
              lost);
  const double cosine = 1 + fma(z,
                                fma(z,
                                    polynomial(z, 0.041666666666666664, -0.0013888888888887389, 2.48015872987544e-05,
                                               -2.755731726587808e-07, 2.087614504941318e-09, -1.1382544645349121e-11),
                                    -0.5),
                                -r * lost);
  const double quadrant = fma(floor(quarters / 4), -4.0, quarters),
               size = rint(quadrant / 2) == quadrant / 2 ? sine : cosine;
  return size * copysign(1.0, 1.5 - quadrant);
}

// erfc(a) for a >= 0, within several units in the last place.
RL_INLINE double upper_tail(double a) {
  const double t = 3 / (3 + a), square = a * a, high = std::bit_cast<double>(std::bit_cast<uint64_t>(a) >> 27 << 27);
  const double scaled =
      t * polynomial(t - 0.5, 0.3580023023627799, 0.5889296354465882, 0.7869711428054444, 0.8279126984018869,
                     0.6374813935371089, 0.28615716928317014, -0.025864888420773113, -0.12945330955296597,
                     -0.04678907931381094, 0.047236673776519175, 0.036714005485081254, -0.020750290670962682,
                     -0.023848993593963887, 0.01294967501870351, 0.015069695460816681, -0.010759031362394006,
                     -0.008762489789209817, 0.009430252148904498, 0.003720275378893837, -0.006486767276256202,
                     -0.0004762575736235823, 0.002090141978922549);
  const double tail = Exponential<double>::of(-high * high, (high - a) * (high + a)).value() * scaled;
  return square > 745 ? 0 : tail;
}

}  // namespace detail

template <Float T>
RL_INLINE T exp(T x) {
  using Format = detail::Format<T>;
  const T ordinary = detail::Exponential<T>::of(x).value(), capped = x > Format::kExpHighest ? kInfinity<T> : ordinary;
  return x < Format::kExpLowest ? 0 : capped;
}

template <Float T>
RL_INLINE T exp2(T x) {
  using Format = detail::Format<T>;
  constexpr T kLog2e = std::numbers::log2e_v<T>;
  const T rounded = x + detail::kRounder<T>, r = (x - (rounded - detail::kRounder<T>)) * std::numbers::ln2_v<T>;
  const detail::Exponential<T> parts{std::bit_cast<detail::Bits<T>>(rounded), fma(r * r, Format::exp_tail(r), r)};
  const T capped = x > Format::kExpHighest * kLog2e ? kInfinity<T> : parts.value();
  return x < Format::kExpLowest * kLog2e ? 0 : capped;
}

template <Float T>
RL_INLINE T expm1(T x) {
  const auto parts = detail::Exponential<T>::of(x);
  const T large = x > detail::Format<T>::kExpHighest ? kInfinity<T> : parts.value();
  const T above = x < 40 ? parts.less_one() : large;
  return copysign(x < -40 ? -1 : above, x);
}

template <Float T>
RL_INLINE T tanh(T x) {
  const T grown = detail::Exponential<T>::of(2 * abs(x)).less_one();
  return copysign(abs(x) > 20 ? 1 : grown / (grown + 2), x);
}

template <Float T>
RL_INLINE T log(T x) {
  return detail::with_log_limits(x, detail::Logarithm(x).value());
}

template <Float T>
RL_INLINE T log2(T x) {
  const detail::Logarithm parts(x);
  return detail::with_log_limits(x, fma(parts.rest, std::numbers::log2e_v<T>, parts.n));
}

// The last step is in float64, so that powers of ten give whole numbers.
RL_INLINE float log10(float x) {
  const detail::Logarithm parts(x);
  const double natural = fma<double>(parts.n, std::numbers::ln2, parts.rest);
  return detail::with_log_limits<float>(x, natural * std::numbers::log10e);
}

template <Float T>
RL_INLINE T log1p(T x) {
  const T sum = 1 + x, lost = x - (sum - 1);
  return detail::with_log_limits(sum, copysign(detail::Logarithm(sum).value(lost / sum), x));
}

RL_INLINE float sin(float x) { return copysign(1.0f, x) * detail::shifted_sine(x, -0.0f); }
RL_INLINE float cos(float x) { return detail::shifted_sine(x, 0.25f); }
RL_INLINE float tan(float x) { return sin(x) / cos(x); }

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)  // which splitting a product needs
RL_INLINE double sin(double x) {
  const double ordinary = copysign(1.0, x) * detail::shifted_sine(x, 0.0);
  return abs(x) < 0x1p-27 ? x : ordinary;
}
RL_INLINE double cos(double x) { return detail::shifted_sine(x, 1.0); }
#endif

RL_INLINE float atan2(float y, float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const bool steep = abs(y) > abs(x);
  const float quotient = abs(steep ? x : y) / abs(steep ? y : x), tie = y == 0 ? 0 : 1;
  const float t = abs(x) == abs(y) ? tie : quotient, z = t * t;
  const float tail = detail::polynomial(z, -0.33333153f, 0.19993769f, -0.14211024f, 0.10665892f, -0.07551989f,
                                        0.04320933f, -0.01636643f, 0.0029203282f);
  const float octant = fma(t * z, tail, t), quadrant = steep ? kPi / 2 - octant : octant;
  return copysign(signbit(x) ? kPi - quadrant : quadrant, y);
}

RL_INLINE float atan(float x) { return atan2(x, 1.0f); }
RL_INLINE float asin(float x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
RL_INLINE float acos(float x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

RL_INLINE float erf(float x) {
  const float a = abs(x);
  const float series =
      detail::polynomial(a * a, 0.12837912f, -0.37612325f, 0.11280175f, -0.026711227f, 0.004917484f, -0.00056312163f);
  const float log_complement =
      detail::polynomial(a - 1, -1.8496056f, -2.63896f, -0.843218f, -0.041047417f, 0.009046674f, -0.0011571087f);
  const float outer = a > 4 ? 1 : -detail::Exponential<float>::of(log_complement).less_one();
  return copysign(a < 1 ? fma(a, series, a) : outer, x);
}

RL_INLINE double erf(double x) {
  const double a = abs(x), outer = 1 - detail::upper_tail(a);
  const double series = detail::polynomial(
      a * a, 0.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792, 0.0052239776248180145,
      -0.000854832698083379, 0.0001205533111164271, -1.4925595266831182e-05, 1.6461000484121361e-06,
      -1.6350312701054626e-07, 1.4659775274046998e-08, -1.1372848856790083e-09, 5.957176147746368e-11);
  return copysign(a < 1 ? fma(a, series, a) : outer, x);
}

RL_INLINE float erfc(float x) {
  const float a = abs(x), t = 2 / (2 + a);
  const float scaled = t * detail::polynomial(t, 0.28208622f, 0.2823787f, 0.24307916f, 0.20278399f, -0.02685486f,
                                              0.27839965f, -0.4874905f, 0.28471535f, -0.05909775f);
  // The exponential would magnify the rounding of a^2, so that is split into an exact part and a small one.
  const float high = std::bit_cast<float>(std::bit_cast<uint32_t>(a) & 0xfffff000);
  const float bell = detail::Exponential<float>::of(-high * high, (high - a) * (high + a)).value();
  const float upper = a > 10.1f ? 0 : bell * scaled;
  return x < 0 ? 2 - upper : upper;
}

// The chance that a standard normal number is below x. Half the work of erfc, because its error is small only beside 1.
RL_INLINE float normal_cdf(float x) {
  const float a = abs(x);
  const float log_tail = a * detail::polynomial(a, -0.79788756f, -0.31827348f, -0.03647961f, 0.0050463127f,
                                                -0.00022042153f, -7.375077e-05f, 1.5125733e-05f, -9.1726827e-07f);
  const auto parts = detail::Exponential<float>::of(log_tail);
  const float half = parts.power(parts.exponent - 1), tail = a > 6 ? 0 : fma(parts.fraction, half, half);
  return x < 0 ? tail : 1 - tail;
}

RL_INLINE double normal_cdf(double x) {
  const double tail = detail::upper_tail(abs(x) * (std::numbers::sqrt2 / 2)) / 2;
  return x < 0 ? tail : 1 - tail;
}

template <Complex T>
RL_INLINE T exp2(T z) {
  return exp(z * std::numbers::ln2_v<Real<T>>);
}

template <Complex T>
RL_INLINE T log2(T z) {
  return log(z) * std::numbers::log2e_v<Real<T>>;
}

template <Complex T>
inline T expm1(T z) {
  const auto half = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half * half, std::exp(z.real()) * std::sin(z.imag())};
}

template <Complex T>
inline T log1p(T z) {
  const auto x = z.real(), y = z.imag();
  return abs(z) < 0.5 ? T(std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)) : log(T(1 + x, y));
}

template <class T>
RL_INLINE T sigmoid(T x) {
  return T(1) / (T(1) + exp(-x));
}

// A negative exponent gives the quotient, truncated.
inline int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (uint64_t left = exponent; left; left >>= 1, base *= base)
    if (left & 1) result *= base;
  return result;
}

RL_INLINE float pow(float base, float exponent) {
  const float magnitude = exp(exponent * log<double>(abs(base)));
  const float whole = rint(exponent), half = exponent / 2;
  const float size = (exponent == 0) | (abs(base) == 1) ? 1 : magnitude;
  const float of_integer = rint(half) == half ? size : copysign(size, base);
  const float of_fraction = (base < 0) & (base > -kInfinity<float>) ? kNaN<float> : size;
  return whole == exponent ? of_integer : of_fraction;
}

RL_INLINE double pow(double base, double exponent) { return std::pow(base, exponent); }

template <Complex T>
inline T pow(T base, T exponent) {
  return exponent == T(0) ? T(1) : std::pow(base, exponent);
}

}  // namespace rushlight::cpu::maths
