// How a gamma or beta draw moves with its parameter while its quantile stays put: -(dF / da) / density.
//
// Each tail of F is the density times a series or a continued fraction G, so the slope is a multiple of
// G * score + dG / da, where the score is the derivative of the density's logarithm. Dual numbers carry dG / da along.
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

// Beyond this parameter the sums would be long, and the first term of the expansion for large ones is within 1e-6.
constexpr double kLarge = 1e6;
constexpr int kMostTerms = 20000;
constexpr double kTolerance = 1e-13;

struct Dual {
  double value, slope;
  Dual(double value, double slope = 0) : value(value), slope(slope) {}
};
Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }
Dual operator/(Dual a, Dual b) {
  const double inverse = 1 / b.value, ratio = a.value * inverse;
  return {ratio, (a.slope - ratio * b.slope) * inverse};
}

// Sums `first`, `next(first, 1)` and so on, until a term no longer matters.
template <class Next>
double tail_slope(Dual first, double score, Next next) {
  const auto weigh = [=](Dual term) { return std::abs(term.value * score) + std::abs(term.slope); };
  Dual total = first, term = first;
  for (int n = 1; n < kMostTerms && weigh(term) > kTolerance * weigh(total); ++n)
    total = total + (term = next(term, n));
  return total.value * score + total.slope;
}

// The same for 1 / (start + a1 / (b1 + a2 / (b2 + ...))), as the sum of the steps between its convergents.
template <class Parts>
double fraction_slope(Dual start, double score, Parts parts) {
  Dual ratio = 1 / start;
  return tail_slope(ratio, score, [&](Dual step, int n) {
    const auto [a, b] = parts(n);
    const Dual carried = a * ratio;
    ratio = 1 / (b + carried);
    return 0 - step * carried * ratio;
  });
}

// log(x / mean) / (x / mean - 1)
double large_slope(double x, double mean) { return x == mean ? 1 : std::log(x / mean) / (x / mean - 1); }

double gamma_slope(double x, double shape, double score) {
  if (shape > kLarge) return x / shape * large_slope(x, shape);
  const Dual a(shape, 1);
  if (x < shape + 1) return -x * tail_slope(1 / a, score, [=](Dual term, int n) { return term * x / (a + n); });
  return x * fraction_slope(x + 1 - a, score, [=](int n) { return std::pair(n * (a - n), x + 1 + 2 * n - a); });
}

// Without the factor 1 - x, which the derivative of a Dirichlet draw would divide by again.
double beta_slope(double x, double shape, double rest, double score) {
  if (std::min(shape, rest) > kLarge) return x / shape * large_slope(x, shape / (shape + rest));
  const auto lower_tail = [=](double x, Dual a, Dual b) {
    return fraction_slope(a, score, [=](int n) {
      const int m = n / 2;
      return std::pair(n % 2 ? (a + m) * (a + b + m) * -x : m * (b - m) * x, a + n);
    });
  };
  const Dual a(shape, 1);
  return x < (shape + 1) / (shape + rest + 2) ? -x * lower_tail(x, a, rest) : x * lower_tail(1 - x, rest, a);
}

// Replaces each score by the slope: of a beta draw if there are `rests`, its second parameters.
void quantile_slopes(Dense<double> scores, Dense<const double> draws, Dense<const double> shapes,
                     Dense<const double> rests) {
  const int64_t count = scores.numel();
  require(draws.numel() == count && shapes.numel() == count && (!rests || rests.numel() == count),
          "the operands disagree");
  parallel_for(count, grain_for(200), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (!rests)
        scores[i] = gamma_slope(draws[i], shapes[i], scores[i]);
      else
        scores[i] = rests[i] > 0 ? beta_slope(draws[i], shapes[i], rests[i], scores[i]) : 0;
    }
  });
}
RL_UNTYPED_KERNEL(quantile_slopes);

}  // namespace
}  // namespace rushlight::cpu
