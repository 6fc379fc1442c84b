// Draws from the Mersenne Twister (MT19937), in the order that gives PyTorch's numbers for a seed.
//
// The stream is serial, so speed comes from vectors: the engine is advanced a whole block at a time, and its words are
// turned into values in runs. Every kernel keeps the GIL, which is the generator's lock.
#include <numbers>
#include <numeric>
#include <utility>

#include "cpu/kernel.h"
#include "cpu/maths.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

constexpr int kWords = 624;
constexpr int kNormalBlock = 16;
constexpr double kTurn = 2 * std::numbers::pi;

using State = Dense<uint8_t>;

// The bytes of a generator's state, laid out as PyTorch saves them. `operators/generator.py` reads them too.
struct Engine {
  uint64_t seed;
  int32_t left;  // one more than the words still unread
  int32_t seeded;
  uint64_t next;
  uint64_t words[kWords];  // only the low halves are used
  double unused_before, spare_normal, unused_after;
  int32_t has_spare_normal;
  int32_t unused_tail[3];

  void refill() {
    constexpr int kLag = 397;
    const auto twist = [](uint64_t first, uint64_t second, uint64_t lagged) {
      const uint64_t joined = (first & 0x80000000) | (second & 0x7fffffff);
      return lagged ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0df);
    };
    for (int i = 0; i < kWords - kLag; ++i) words[i] = twist(words[i], words[i + 1], words[i + kLag]);
    for (int i = kWords - kLag; i < kWords - 1; ++i) words[i] = twist(words[i], words[i + 1], words[i + kLag - kWords]);
    words[kWords - 1] = twist(words[kWords - 1], words[0], words[kLag - 1]);
    left = kWords + 1;
    next = 0;
  }

  static uint32_t tempered(uint32_t word) {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    return word ^ (word >> 18);
  }

  void read(uint32_t* out, int count) {
    while (count > 0) {
      if (left == 1) refill();
      const int run = std::min(count, left - 1);
      const uint64_t* source = words + next;
      for (int i = 0; i < run; ++i) out[i] = tempered(source[i]);
      out += run;
      count -= run;
      next += run;
      left -= run;
    }
  }

  // Calls `use(i, draw)` for each i below `count`. A 64-bit draw is two words, the first as its high half.
  template <class Draw, class Use>
  void draw(int64_t count, Use use) {
    constexpr int kRun = 1024, kWidth = sizeof(Draw) / 4;
    alignas(64) uint32_t run[kRun * kWidth];
    for (int64_t start = 0; start < count; start += kRun) {
      const int length = std::min<int64_t>(kRun, count - start);
      read(run, length * kWidth);
      for (int i = 0; i < length; ++i)
        use(start + i, kWidth == 1 ? run[i] : static_cast<Draw>(std::rotl(load<uint64_t>(run + 2 * i), 32)));
    }
  }

  // The same with values in [0, 1), each from as many low bits of a draw as T has digits.
  template <class T, class Use>
  void draw_units(int64_t count, Use use) {
    using Draw = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr Draw kSteps = Draw(1) << std::numeric_limits<T>::digits;
    draw<Draw>(count, [=](int64_t i, Draw bits) { use(i, T(std::make_signed_t<Draw>(bits % kSteps)) / T(kSteps)); });
  }

  // One of `draw_units<double>`, without the cost of starting a run.
  double next_unit() {
    uint64_t bits = 0;
    for (int half = 0; half < 2; ++half, --left) {
      if (left == 1) refill();
      bits = bits << 32 | tempered(words[next++]);
    }
    return int64_t(bits % (uint64_t(1) << 53)) * 0x1p-53;
  }

  // Box-Muller gives two values; the second waits here for the next call.
  double next_normal() {
    if (std::exchange(has_spare_normal, 0)) return std::exchange(spare_normal, 0);
    const double units[2] = {next_unit(), next_unit()};
    const double radius = std::sqrt(-2 * std::log1p(-units[1]));
    spare_normal = radius * std::sin(kTurn * units[0]);
    has_spare_normal = 1;
    return radius * std::cos(kTurn * units[0]);
  }
};
static_assert(sizeof(Engine) == 5056 && std::endian::native == std::endian::little);

Engine& engine_in(const State& state) {
  require(state.numel() == sizeof(Engine) && reinterpret_cast<uintptr_t>(state.data) % alignof(Engine) == 0,
          "expected a generator state of ", sizeof(Engine), " aligned bytes");
  return *reinterpret_cast<Engine*>(state.data);
}

Engine& seeded_engine_in(const State& state) {
  Engine& engine = engine_in(state);
  require(engine.left >= 1 && engine.next <= kWords && engine.next + engine.left - 1 <= kWords,
          "the generator's state is damaged");
  return engine;
}

void random_seed(State state, int64_t seed) {
  Engine& engine = engine_in(state);
  engine = {};
  engine.seed = seed;
  engine.left = engine.seeded = 1;
  uint32_t word = seed;
  for (int i = 0; i < kWords; ++i) {
    engine.words[i] = word;
    word = 1812433253 * (word ^ (word >> 30)) + i + 1;
  }
}
RL_UNTYPED_KERNEL(random_seed, Gil::kKeep);

template <class T>
void random_uniform(Dense<T> out, State state, double low, double high) {
  seeded_engine_in(state).draw_units<T>(out.numel(),
                                        [items = out.items(), from = T(low), to = T(high)](int64_t i, T unit) {
                                          const T value = maths::fma(unit, to - from, from);
                                          items[i] = value == to ? from : value;
                                        });
}
RL_KERNEL(random_uniform, Floats, Gil::kKeep);

// One value at a time, in double precision.
template <class T>
void random_normal(Dense<T> out, State state, double mean, double deviation) {
  Engine& engine = seeded_engine_in(state);
  for (int64_t i = 0, count = out.numel(); i < count; ++i) out[i] = engine.next_normal() * deviation + mean;
}
RL_KERNEL(random_normal, Floats, Gil::kKeep);

// The cosine and sine of a fraction of a turn. Within one turn a float needs no general range reduction.
RL_INLINE std::pair<float, float> direction(float turns) {
  const auto sine_past = [angle = float(kTurn) * turns](float half_turns) {
    return maths::detail::reduced_sine(angle - half_turns * 3.140625f - half_turns * 9.67653589793e-4f);
  };
  const float nearest = std::rint(2 * turns), sign = turns < 0.5f ? -1 : 1;
  return {sign * sine_past(1 + sign / 2), (nearest == 1 ? -1 : 1) * sine_past(nearest)};
}

std::pair<double, double> direction(double turns) { return {std::cos(kTurn * turns), std::sin(kTurn * turns)}; }

// In each block the first half of the units give radii and the second half angles. A part block is left as units.
template <class T>
void random_normal_blocks(Dense<T> out, State state, double mean, double deviation) {
  constexpr int kPairs = kNormalBlock / 2;
  seeded_engine_in(state).draw_units<T>(out.numel(), [items = out.items()](int64_t i, T unit) { items[i] = unit; });
  parallel_for(out.numel() / kNormalBlock, grain_for(4 * kNormalBlock), [&](int64_t begin, int64_t end) {
    const T centre = mean, spread = deviation;
    for (T* block = &out[begin * kNormalBlock]; block < &out[end * kNormalBlock]; block += kNormalBlock) {
#pragma GCC unroll 1  // or it is unrolled before it can be vectorised
      for (int i = 0; i < kPairs; ++i) {
        const T radius = std::sqrt(-2 * maths::log(1 - block[i]));
        const auto [cosine, sine] = direction(block[i + kPairs]);
        block[i] = maths::fma(radius * cosine, spread, centre);
        block[i + kPairs] = maths::fma(radius * sine, spread, centre);
      }
    }
  });
}
RL_KERNEL(random_normal_blocks, Floats, Gil::kKeep);

void random_bernoulli(Dense<Bool> out, State state, double probability) {
  // A double unit is below the probability exactly when its 53 bits are below this, which spares the conversion.
  const int64_t limit = std::ceil(probability * 0x1p53);
  seeded_engine_in(state).draw<uint64_t>(out.numel(), [items = out.items(), limit](int64_t i, uint64_t bits) {
    items[i].bits = static_cast<int64_t>(bits % (uint64_t(1) << 53)) < limit;
  });
}
RL_UNTYPED_KERNEL(random_bernoulli, Gil::kKeep);

// From `first` to `last` inclusive, by 64-bit draws if `wide`.
void random_integers(Dense<int64_t> out, State state, int64_t first, int64_t last, bool wide) {
  Engine& engine = seeded_engine_in(state);
  const uint64_t range = last - first + 1;  // zero for the whole of int64
  require(wide || (range > 0 && range <= UINT32_MAX), "a range of ", range, " needs wide draws");
  if (wide)
    engine.draw<uint64_t>(out.numel(), [=](int64_t i, uint64_t bits) { out[i] = range ? bits % range + first : bits; });
  else
    engine.draw<uint32_t>(out.numel(), [=](int64_t i, uint32_t bits) { out[i] = bits % uint32_t(range) + first; });
}
RL_UNTYPED_KERNEL(random_integers, Gil::kKeep);

void random_permutation(Dense<int64_t> out, State state) {
  Engine& engine = seeded_engine_in(state);
  const int64_t count = out.numel();
  std::iota(out.items(), out.items() + count, 0);
  if (count < UINT32_MAX / 20) {
    engine.draw<uint32_t>(count - 1, [=](int64_t i, uint32_t bits) { std::swap(out[i], out[i + bits % (count - i)]); });
  } else {
    // The remainder of a 32-bit draw would be visibly uneven over so many places.
    engine.draw<uint64_t>(count, [=](int64_t i, uint64_t bits) { std::swap(out[i], out[bits % (i + 1)]); });
  }
}
RL_UNTYPED_KERNEL(random_permutation, Gil::kKeep);

// The remaining draws are by rejection, so how much of the stream each takes varies. Each replaces its parameter. The
// loops end when a test fails, so that NaN cannot keep them going.

// By the method of Marsaglia and Tsang (2000). It gives the logarithm, since a draw for a small shape underflows.
double log_gamma_draw(Engine& engine, double shape) {
  if (!(shape > 0 && shape < INFINITY)) return std::log(shape);
  const double boost = shape < 1 ? std::log(1 - engine.next_unit()) / shape : 0;
  constexpr float kThird = 1.0f / 3;  // in single precision, for PyTorch's numbers
  const double centre = shape + (shape < 1) - kThird, spread = 1 / std::sqrt(9 * centre);
  for (;;) {
    const double normal = engine.next_normal(), root = 1 + spread * normal;
    if (root <= 0) continue;
    const double cube = root * root * root, square = normal * normal, unit = 1 - engine.next_unit();
    if (unit < 1 - 0.0331 * square * square || !(std::log(unit) >= square / 2 + centre * (1 - cube + std::log(cube))))
      return boost + std::log(centre * cube);
  }
}

void random_log_gamma(Dense<double> shapes, State state) {
  Engine& engine = seeded_engine_in(state);
  for (int64_t i = 0, count = shapes.numel(); i < count; ++i) shapes[i] = log_gamma_draw(engine, shapes[i]);
}
RL_UNTYPED_KERNEL(random_log_gamma, Gil::kKeep);

// Up to this mean, events are counted one by one. Beyond it comes Hörmann's transformed rejection (1993).
constexpr double kFewEvents = 10;

double poisson_draw(Engine& engine, double rate) {
  if (!(rate > 0 && rate < INFINITY)) return rate;
  if (rate < kFewEvents) {
    double count = 0;
    for (double product = 1, least = std::exp(-rate); (product *= engine.next_unit()) > least;) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = 0.02483 * b - 0.059;
  for (;;) {
    const double u = engine.next_unit() - 0.5, v = engine.next_unit(), edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / edge + b) * u + rate + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (edge < 0.013 && v > edge)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (!(std::log(height) > k * std::log(rate) - rate - std::lgamma(k + 1))) return k;
  }
}

void random_poisson(Dense<double> rates, State state) {
  Engine& engine = seeded_engine_in(state);
  for (int64_t i = 0, count = rates.numel(); i < count; ++i) rates[i] = poisson_draw(engine, rates[i]);
}
RL_UNTYPED_KERNEL(random_poisson, Gil::kKeep);

double binomial_draw(Engine& engine, double trials, double p) {
  if (trials <= 0 || p <= 0) return 0;
  if (p >= 1) return trials;
  if (!std::isfinite(trials * p)) return trials * p;
  if (p > 0.5) return trials - binomial_draw(engine, trials, 1 - p);
  if (trials * p < kFewEvents) {
    double count = 0;
    const double log_failure = std::log1p(-p);
    for (double used = 0; (used += std::ceil(std::log(engine.next_unit()) / log_failure)) <= trials;) ++count;
    return count;
  }
  const double deviation = std::sqrt(trials * p * (1 - p)), mode = std::floor((trials + 1) * p);
  const double b = 1.15 + 2.53 * deviation, a = 0.0248 * b + 0.01 * p - 0.0873;
  const auto log_orders = [=](double k) { return -std::lgamma(k + 1) - std::lgamma(trials - k + 1); };
  for (;;) {
    const double u = engine.next_unit() - 0.5, v = engine.next_unit(), edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / edge + b) * u + trials * p + 0.5);
    if (k < 0 || k > trials) continue;
    if (edge >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    const double height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b);
    if (!(std::log(height) > log_orders(k) - log_orders(mode) + (k - mode) * std::log(p / (1 - p)))) return k;
  }
}

void random_binomial(Dense<double> trials, Dense<const double> chances, State state) {
  Engine& engine = seeded_engine_in(state);
  require(trials.numel() == chances.numel(), "the operands disagree");
  for (int64_t i = 0, count = trials.numel(); i < count; ++i) trials[i] = binomial_draw(engine, trials[i], chances[i]);
}
RL_UNTYPED_KERNEL(random_binomial, Gil::kKeep);

}  // namespace
}  // namespace rushlight::cpu
