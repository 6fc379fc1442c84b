// Reading elements that may be of half precision as vectors of the type that they compute in.
#pragma once

#include "cpu/gemm.h"

namespace rushlight::cpu::gemm {

using simd::kLanes;
using simd::Vector;

// Calls `visit` with the elements of `matrix`, whose type is one that computes in T.
template <class T, class Visitor>
void visit_items(const Matrix& matrix, Visitor visit) {
  if constexpr (std::is_same_v<T, float>) {
    if (matrix.type == ScalarType::Float16) return visit(matrix.items<Float16>());
    if (matrix.type == ScalarType::BFloat16) return visit(matrix.items<BFloat16>());
  }
  visit(matrix.items<T>());
}

// `count` elements as a vector of T, with zeros after them.
template <class T, class Stored>
[[gnu::always_inline]] inline Vector<T> fetch(const Stored* from, int count = kLanes<T>) {
  if constexpr (std::is_same_v<T, Stored>) {
    return simd::load_partial(from, count);
  } else {
    Vector<uint16_t, kLanes<T>> bits{};
#if defined(__AVX512F__)
    bits = (decltype(bits))_mm256_maskz_loadu_epi16((1u << count) - 1, from);
#else
    count == kLanes<T> ? std::memcpy(&bits, from, sizeof bits) : std::memcpy(&bits, from, count * sizeof(Stored));
#endif
#if defined(__AVX2__) && !defined(__AVX512F__)  // the compiler would widen each half of the vector alone
    if constexpr (std::is_same_v<Stored, BFloat16>)
      return (Vector<T>)_mm256_slli_epi32(_mm256_cvtepu16_epi32((__m128i)bits), 16);
#endif
    if constexpr (std::is_same_v<Stored, BFloat16>)
      return (Vector<T>)(__builtin_convertvector(bits, Vector<uint32_t>) << 16);
#if defined(__AVX512F__)
    return _mm512_maskz_cvtph_ps(-1, (__m256i)bits);
#elif defined(__AVX2__)
    return _mm256_cvtph_ps((__m128i)bits);
#else
    Vector<T> vector;
    for (int lane = 0; lane < kLanes<T>; ++lane) vector[lane] = std::bit_cast<Float16>(uint16_t{bits[lane]});
    return vector;
#endif
  }
}

}  // namespace rushlight::cpu::gemm
