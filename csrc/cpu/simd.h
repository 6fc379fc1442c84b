// Vectors of the instruction set's own width, for kernels that the compiler cannot vectorise from a plain loop.
// Arithmetic, comparisons, `mask ? a : b` and `vector[lane]` are the compiler's. Nothing here needs alignment.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Before a loop over a small array of vectors, so that they stay in registers.
#define RL_UNROLL _Pragma("GCC unroll 16")

namespace rushlight::cpu::simd {

#if defined(__AVX512F__)
constexpr int kBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kBytes = 16, kRegisters = 32;
#else
constexpr int kBytes = 16, kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kBytes / sizeof(T);

template <class T, int lanes>
struct VectorType {
  typedef T type __attribute__((vector_size(lanes * sizeof(T))));
};

template <class T, int lanes = kLanes<T>>
using Vector = typename VectorType<T, lanes>::type;

template <class T>
inline Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // subtracting zero keeps -0, so the compiler drops it
}

template <class T>
inline Vector<T> load(const T* from) {
  Vector<T> vector;
  std::memcpy(&vector, static_cast<const void*>(from), kBytes);
  return vector;
}

template <class T>
inline void store(T* to, Vector<T> vector) {
  std::memcpy(static_cast<void*>(to), &vector, kBytes);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// All ones in the first `bytes` bytes, a multiple of four.
inline __m256i leading(int bytes) { return (__m256i)(Vector<int32_t>{0, 4, 8, 12, 16, 20, 24, 28} < bytes); }
#endif

// The first `count` lanes (0 to all) from memory, and `rest` in the others. Nothing beyond them is touched.
template <class T>
inline Vector<T> load_partial(const T* from, int count, std::type_identity_t<T> rest = 0) {
  if (__builtin_constant_p(count) && count >= kLanes<T>) return load(from);
  Vector<T> vector = broadcast(rest);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return (Vector<T>)_mm512_mask_loadu_epi32((__m512i)vector, (1u << count) - 1, from);
  if constexpr (sizeof(T) == 8) return (Vector<T>)_mm512_mask_loadu_epi64((__m512i)vector, (1u << count) - 1, from);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) >= 4) {
    const __m256i mask = leading(count * sizeof(T));
    return (Vector<T>)(_mm256_maskload_epi32(reinterpret_cast<const int*>(from), mask) | (~mask & (__m256i)vector));
  }
#endif
  if (count >= kLanes<T>) return load(from);
  std::memcpy(&vector, static_cast<const void*>(from), count * sizeof(T));
  return vector;
}

template <class T>
inline void store_partial(T* to, Vector<T> vector, int count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_epi32(to, (1u << count) - 1, (__m512i)vector);
  if constexpr (sizeof(T) == 8) return _mm512_mask_storeu_epi64(to, (1u << count) - 1, (__m512i)vector);
#elif defined(__AVX2__)
  if (sizeof(T) >= 4 && count < kLanes<T>) {  // in pieces, since AMD's masked store takes dozens of operations
    char* next = reinterpret_cast<char*>(to);
    __m128i rest = _mm256_castsi256_si128((__m256i)vector);
    const int bytes = count * sizeof(T);
    if (bytes & 16) std::memcpy(next, &rest, 16), next += 16, rest = _mm256_extracti128_si256((__m256i)vector, 1);
    if (bytes & 8) std::memcpy(next, &rest, 8), next += 8, rest = _mm_unpackhi_epi64(rest, rest);
    if (bytes & 4) std::memcpy(next, &rest, 4);
    return;
  }
#endif
  if (count >= kLanes<T>) return store(to, vector);
  std::memcpy(static_cast<void*>(to), &vector, count * sizeof(T));
}

// Asks for a cache line that will be read soon. The address need not be valid.
// Unless it is inlined at once, gcc takes it for a function without effects and drops the call.
[[gnu::always_inline]] inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

// a * b + c on vectors of float or double: one rounding where the instruction set has it, otherwise two.
template <class V>
inline V fma(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = sizeof(a[0]) == 4;
#if defined(__AVX512F__)
  if constexpr (single) return _mm512_fmadd_ps(a, b, c);
  if constexpr (!single) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (single) return _mm256_fmadd_ps(a, b, c);
  if constexpr (!single) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (single) return (V)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
  if constexpr (!single) return (V)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
#else
  return a * b + c;
#endif
}

template <class T>
using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
using Indices = Vector<Index<T>>;

// Each lane takes the element that its index names, counting through `a` and then `b`.
template <class V, class I>
inline V shuffle(V a, V b, I indices) {
#ifdef __clang__
  constexpr int lanes = sizeof(V) / sizeof(a[0]);
  V picked;
  for (int i = 0; i < lanes; ++i) picked[i] = (indices[i] & lanes ? b : a)[indices[i] & (lanes - 1)];
  return picked;
#else
  return __builtin_shuffle(a, b, indices);
#endif
}

// `shuffle`, where each index is either its own lane's or one that counts on into `b`.
template <class V, class I>
inline V overlay(V a, V b, I indices) {
  constexpr int lanes = sizeof(V) / sizeof(a[0]);
  return kBytes == 32 ? (indices >= lanes ? shuffle(b, b, indices) : a) : shuffle(a, b, indices);
}

// Folds the lanes into one number, half against half.
template <class V, class Combine>
inline auto fold(V vector, Combine combine) {
  constexpr size_t half = sizeof(V) / sizeof(vector[0]) / 2;
  if constexpr (half == 1) {
    return combine(vector[0], vector[1]);
  } else {
    return [&]<size_t... i>(std::index_sequence<i...>) {
      const auto low = __builtin_shufflevector(vector, vector, i...);
      const auto high = __builtin_shufflevector(vector, vector, (i + half)...);
      return fold(combine(low, high), combine);
    }(std::make_index_sequence<half>());
  }
}

template <class V>
inline auto sum(V vector) {
  return fold(vector, [](auto a, auto b) { return a + b; });
}

// The largest lane. A NaN may or may not win.
template <class V>
inline auto max(V vector) {
  return fold(vector, [](auto a, auto b) { return a > b ? a : b; });
}

// How many of a vector's lanes can be shuffled cheaply: one of 32 bytes is two halves that seldom meet.
template <class V>
constexpr size_t kNeighbours = (sizeof(V) == 32 ? 16 : sizeof(V)) / sizeof(V{}[0]);

// Transposes a square of as many vectors as each has lanes, by interleaving its upper and lower half repeatedly.
// If vectors have two halves, each quarter of the square is done alone, and then two change places.
template <class V, size_t lanes>
[[gnu::always_inline]] inline void transpose(V (&rows)[lanes]) {
  constexpr size_t side = kNeighbours<V>;
  [&]<size_t... i>(std::index_sequence<i...>) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (size_t round = 1; round < side; round *= 2) {
      const V old[lanes] = {rows[i]...};
#pragma GCC unroll 8
      for (size_t row = 0; row < lanes; row += 2) {
        const size_t upper = row / side * side + row % side / 2;
        const V a = old[upper], b = old[upper + side / 2];
        rows[row] = __builtin_shufflevector(a, b, (i / side * side + i % side / 2 + i % 2 * lanes)...);
        rows[row + 1] = __builtin_shufflevector(a, b, (i / side * side + i % side / 2 + i % 2 * lanes + side / 2)...);
      }
    }
    if constexpr (side < lanes) {
      RL_UNROLL for (size_t row = 0; row < side; ++row) {
        const V a = rows[row], b = rows[row + side];
        rows[row] = __builtin_shufflevector(a, b, (i % side + i / side * lanes)...);
        rows[row + side] = __builtin_shufflevector(a, b, (i % side + i / side * lanes + side)...);
      }
    }
  }(std::make_index_sequence<lanes>());
}

}  // namespace rushlight::cpu::simd
