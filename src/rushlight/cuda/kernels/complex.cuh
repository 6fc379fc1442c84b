// The complex functions, for `maths.cuh`. Formulas compute in complex128 whatever their dtype, so there is one of each.
// The sign of a zero chooses the side of a branch cut. The inverse functions follow Kahan's "Branch cuts" (1987).
#pragma once

namespace maths {

constexpr double kLn2 = 0.6931471805599453, kLn10 = 2.302585092994046, kQuarterTurn = 1.5707963267948966;

RL_INLINE Complex128 times_i(Complex128 z) { return {-z.im, z.re}; }
RL_INLINE Complex128 over_i(Complex128 z) { return {z.im, -z.re}; }

// A product in which an exact zero outweighs an infinity.
RL_INLINE double scaled(double size, double part) { return part == 0 ? part * copysign(1.0, size) : size * part; }

// Smith's method. Zero divides each part on its own.
RL_CALLED Complex128 divide(Complex128 z, Complex128 by) {
  const bool flat = abs(by.re) >= abs(by.im);
  const double large = flat ? by.re : by.im, small = flat ? by.im : by.re;
  const double ratio = small == 0 ? 0 : small / large, scale = small * ratio + (large + 0.0);
  const double p = flat ? z.re : z.im, q = flat ? z.im : z.re;
  return {(p + scaled(q, ratio)) / scale, (q - scaled(p, ratio)) / (flat ? scale : -scale)};
}

RL_CALLED Complex128 exp(Complex128 z) {
  const double size = exp(z.re);
  return size == 0 ? Complex128(0) : Complex128(size * cos(z.im), scaled(size, sin(z.im)));
}

RL_CALLED Complex128 expm1(Complex128 z) {
  const double half = sin(z.im / 2);
  return {expm1(z.re) * cos(z.im) - 2 * half * half, exp(z.re) * sin(z.im)};
}

RL_CALLED Complex128 log(Complex128 z) {
  const double size = abs(z), large = maximum(abs(z.re), abs(z.im)), small = minimum(abs(z.re), abs(z.im));
  const bool near_one = 0.75 < size && size < 1.5;
  return {near_one ? log1p((large - 1) * (large + 1) + small * small) / 2 : log(size), atan2(z.im, z.re)};
}

RL_CALLED Complex128 log1p(Complex128 z) {
  if (!(abs(z) < 0.5)) return log(Complex128(1 + z.re, z.im));
  return {log1p(z.re * (2 + z.re) + z.im * z.im) / 2, atan2(z.im, 1 + z.re)};
}

RL_INLINE Complex128 exp2(Complex128 z) { return exp(z * kLn2); }
RL_INLINE Complex128 log2(Complex128 z) { return log(z) / kLn2; }
RL_INLINE Complex128 log10(Complex128 z) { return log(z) / kLn10; }
RL_INLINE Complex128 sigmoid(Complex128 z) { return divide(Complex128(1), Complex128(1) + exp(-z)); }

RL_CALLED Complex128 pow(Complex128 base, Complex128 exponent) {
  return exponent == Complex128(0) ? Complex128(1) : exp(exponent * log(base));
}

RL_CALLED Complex128 sqrt(Complex128 z) {
  if (isinf(z.im)) return {HUGE_VAL, z.im};
  if (z == Complex128(0)) return {0, z.im};
  const double scale = abs(z.re) > 1 || abs(z.im) > 1 ? 0.25 : 4;  // against overflow and underflow
  const double large = sqrt((abs(z.re * scale) + abs(z * scale)) / 2) * (scale < 1 ? 2 : 0.5);
  const double small = abs(z.im) / large / 2;
  return z.re >= 0 ? Complex128(large, copysign(small, z.im)) : Complex128(small, copysign(large, z.im));
}

RL_CALLED Complex128 sinh(Complex128 z) { return {sinh(z.re) * cos(z.im), scaled(cosh(z.re), sin(z.im))}; }
RL_CALLED Complex128 cosh(Complex128 z) { return {cosh(z.re) * cos(z.im), scaled(sinh(z.re), sin(z.im))}; }

RL_CALLED Complex128 tanh(Complex128 z) {
  const double sine = sin(z.im), cosine = cos(z.im), grown = sinh(z.re);
  if (abs(z.re) > 22) return {copysign(1.0, z.re), 4 * sine * cosine * exp(-2 * abs(z.re))};
  return Complex128(grown * cosh(z.re), sine * cosine) / (grown * grown + cosine * cosine);
}

RL_CALLED Complex128 asin(Complex128 z) {
  const Complex128 below = sqrt(Complex128(1 - z.re, -z.im)), above = sqrt(Complex128(1 + z.re, z.im));
  return {atan2(z.re, (below * above).re), asinh((conj(below) * above).im)};
}

RL_CALLED Complex128 acos(Complex128 z) {
  const Complex128 below = sqrt(Complex128(1 - z.re, -z.im)), above = sqrt(Complex128(1 + z.re, z.im));
  return {2 * atan2(below.re, above.re), asinh((conj(above) * below).im)};
}

RL_CALLED Complex128 acosh(Complex128 z) {
  const Complex128 angle = acos(z);
  return {abs(angle.im), copysign(angle.re, z.im)};
}

RL_CALLED Complex128 atanh(Complex128 z) {
  const double x = abs(z.re), y = z.im;
  if (abs(z) > 1e150) return {isinf(z) ? copysign(0.0, z.re) : z.re / abs(z) / abs(z), copysign(kQuarterTurn, y)};
  const double size = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return {copysign(size, z.re), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

RL_INLINE Complex128 sin(Complex128 z) { return over_i(sinh(times_i(z))); }
RL_INLINE Complex128 cos(Complex128 z) { return cosh(times_i(z)); }
RL_INLINE Complex128 tan(Complex128 z) { return over_i(tanh(times_i(z))); }
RL_INLINE Complex128 asinh(Complex128 z) { return times_i(asin(over_i(z))); }
RL_INLINE Complex128 atan(Complex128 z) { return over_i(atanh(times_i(z))); }

}  // namespace maths
