// The two loops that `limits.py` times: one bound by multiply-adds alone, and one by memory alone.
#include <cstdint>

#if defined(__AVX512F__)
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX2__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif

constexpr int kChains = 12;  // more than the multiply-adds that a processor has in flight
volatile float sink;

// Gives the number of floating-point operations done.
extern "C" int64_t multiply_add(int64_t steps) {
  const Vector factor = Vector{} + sink;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + sink;
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  for (const Vector& chain : chains)
    for (unsigned lane = 0; lane < sizeof(Vector) / 4; ++lane) sink = chain[lane];
  return steps * kChains * sizeof(Vector) / 2;
}

// Reads `reads` arrays of `bytes` bytes that follow each other, and writes the next one if asked to.
extern "C" void stream(Vector* memory, int64_t bytes, int64_t reads, int64_t writes, int64_t passes) {
  const int64_t count = bytes / sizeof(Vector);
  Vector sums[4] = {};
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (int64_t i = 0; i + 4 <= count; i += 4) {
      for (int64_t array = 0; array < reads; ++array)
        for (int j = 0; j < 4; ++j) sums[j] += memory[array * count + i + j];
      for (int j = 0; writes && j < 4; ++j) memory[reads * count + i + j] = sums[j];
    }
  }
  for (unsigned lane = 0; lane < sizeof(Vector) / 4; ++lane) sink = (sums[0] + sums[1] + sums[2] + sums[3])[lane];
}
