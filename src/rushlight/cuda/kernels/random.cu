// Draws from Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The key is the seed, and the counter is the number
// of the quad beside the generator's offset, so no thread keeps any state.
#include "elementwise.cuh"

using Draws = Elementwise<5>;
enum { kOut, kSeed, kOffset, kFirst, kSecond };

RL_INLINE Four<uint32_t> philox(const Quad<5>& at, int64_t further) {
  const uint64_t seed = at.number<int64_t>(kSeed), offset = at.number<int64_t>(kOffset) + further;
  const uint64_t quad = thread_number();
  Four<uint32_t> c = {{uint32_t(quad), uint32_t(quad >> 32), uint32_t(offset), uint32_t(offset >> 32)}};
  uint32_t key_low = seed, key_high = seed >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round, key_low += 0x9e3779b9, key_high += 0xbb67ae85) {
    const uint64_t p = uint64_t(0xd2511f53) * c[0], q = uint64_t(0xcd9e8d57) * c[2];
    c = {{uint32_t(q >> 32) ^ c[1] ^ key_low, uint32_t(q), uint32_t(p >> 32) ^ c[3] ^ key_high, uint32_t(p)}};
  }
  return c;
}

RL_INLINE Four<uint64_t> wide_draws(const Quad<5>& at) {
  const Four<uint32_t> high = philox(at, 0), low = philox(at, 1);
  Four<uint64_t> bits;
  RL_EACH_LANE(i) bits[i] = uint64_t(high[i]) << 32 | low[i];
  return bits;
}

// Values in [0, 1), from as many bits as T has digits.
template <class T>
RL_INLINE Four<T> units(const Quad<5>& at) {
  Four<T> values;
  if constexpr (is_same<T, float>) {
    const Four<uint32_t> bits = philox(at, 0);
    RL_EACH_LANE(i) values[i] = float(bits[i] >> 8) * 0x1p-24f;
  } else {
    const Four<uint64_t> bits = wide_draws(at);
    RL_EACH_LANE(i) values[i] = double(bits[i] >> 11) * 0x1p-53;
  }
  return values;
}

template <class T>
RL_INLINE void uniform(const Draws& args) {
  const Quad at{args};
  if (!at) return;
  const T low = at.template number<T>(kFirst), high = at.template number<T>(kSecond);
  Four<T> values = units<T>(at);
  RL_EACH_LANE(i) {
    values[i] = maths::fma(values[i], high - low, low);
    if (values[i] == high) values[i] = low;
  }
  at.write(kOut, values);
}

// Box and Muller's pairs.
template <class T>
RL_INLINE void normal(const Draws& args) {
  const Quad at{args};
  if (!at) return;
  const T mean = at.template number<T>(kFirst), deviation = at.template number<T>(kSecond);
  Four<T> values = units<T>(at);
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    const T radius = deviation * maths::sqrt(-2 * maths::log(1 - values[i]));
    const T angle = T(4 * maths::kQuarterTurn) * values[i + 1];
    values[i] = maths::fma(radius, maths::cos(angle), mean);
    values[i + 1] = maths::fma(radius, maths::sin(angle), mean);
  }
  at.write(kOut, values);
}

RL_KERNEL(uniform_float32, Draws) { uniform<float>(args); }
RL_KERNEL(uniform_float64, Draws) { uniform<double>(args); }
RL_KERNEL(normal_float32, Draws) { normal<float>(args); }
RL_KERNEL(normal_float64, Draws) { normal<double>(args); }

// The first number is the probability times 2^53.
RL_KERNEL(bernoulli, Draws) {
  const Quad at{args};
  if (!at) return;
  const Four<uint64_t> bits = wide_draws(at);
  Four<bool> values;
  RL_EACH_LANE(i) values[i] = int64_t(bits[i] >> 11) < at.number<int64_t>(kFirst);
  at.write(kOut, values);
}

// From the first number to the second, inclusive.
RL_KERNEL(integers, Draws) {
  const Quad at{args};
  if (!at) return;
  const uint64_t first = at.number<int64_t>(kFirst), range = at.number<int64_t>(kSecond) - first + 1;
  const Four<uint64_t> bits = wide_draws(at);
  Four<int64_t> values;
  RL_EACH_LANE(i) values[i] = range ? bits[i] % range + first : bits[i];  // zero is the whole of int64
  at.write(kOut, values);
}
