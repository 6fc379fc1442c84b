// The element types that C++ knows, and the conversions between them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

// The kernels of `compile` have no complex numbers, whose header would take longer to compile than they do.
#ifndef RL_REAL_ONLY
#include <complex>
#endif

namespace rushlight {

// Dtypes registered from Python take the numbers after these.
enum class ScalarType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};
constexpr int kBuiltinTypes = 12;

// One byte. Any value but zero is true, because a view of other bytes may hold anything.
struct Bool {
  Bool() = default;
  Bool(bool value) : bits(value) {}
  operator bool() const { return bits != 0; }

  uint8_t bits;
};

// Conversions round to nearest even, without branches, so that loops over them vectorise.
struct Float16 {
  Float16() = default;
  explicit Float16(float value) {
    const uint32_t all = std::bit_cast<uint32_t>(value), magnitude = all & 0x7fffffff;
    const uint32_t normal = (magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    // Adding one half leaves a subnormal's bits, already rounded, at the bottom of the mantissa.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - (126u << 23);
    const uint32_t finite = magnitude < (113u << 23) ? subnormal : normal;
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    bits = static_cast<uint16_t>((magnitude < (143u << 23) ? finite : beyond) | ((all >> 16) & 0x8000));
  }
  operator float() const {
    const uint32_t shifted = (bits & 0x7fffu) << 13;
    const uint32_t normal = shifted + (shifted >= (31u << 23) ? 224u << 23 : 112u << 23);
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(shifted + (113u << 23)) - 0x1p-14f);
    return std::bit_cast<float>((shifted < (1u << 23) ? subnormal : normal) | ((bits & 0x8000u) << 16));
  }

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const uint32_t all = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>(value != value ? 0x7fc0 : (all + 0x7fff + ((all >> 16) & 1)) >> 16);
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

  uint16_t bits;
};

#ifdef RL_REAL_ONLY
struct Complex64;
struct Complex128;
#else
using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
#endif

using BuiltinTypes = std::tuple<Bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16, float, double,
                                Complex64, Complex128>;

template <class T, int index = 0>
constexpr ScalarType scalar_type_of() {
  if constexpr (std::is_same_v<std::remove_const_t<T>, std::tuple_element_t<index, BuiltinTypes>>)
    return static_cast<ScalarType>(index);
  else
    return scalar_type_of<T, index + 1>();
}

template <class T>
constexpr bool is_complex = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;
template <class T>
constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The type of a complex number's parts; any other type itself.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, Complex64>, float,
                                std::conditional_t<std::is_same_v<T, Complex128>, double, T>>;

// The type in which long sums of T are kept.
template <class T>
using Wide = std::conditional_t<is_complex<T>, Complex128, std::conditional_t<std::is_same_v<T, float>, double, T>>;

constexpr int item_size(ScalarType type) {
  constexpr int sizes[kBuiltinTypes] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[static_cast<int>(type)];
}

// Calls `visit.template operator()<T>()` with the C++ type of a built-in `type`.
template <int index = 0, class Visitor>
decltype(auto) visit_type(ScalarType type, Visitor&& visit) {
  if constexpr (index + 1 < kBuiltinTypes)
    if (static_cast<int>(type) != index) return visit_type<index + 1>(type, visit);
  return visit.template operator()<std::tuple_element_t<index, BuiltinTypes>>();
}

template <class To, class From>
inline To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<uint8_t>(value.bits != 0));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool(value != From(0));
  } else if constexpr (is_complex<From> && !is_complex<To>) {
    return convert<To>(value.real());
  } else if constexpr (is_complex<To> && !is_complex<From>) {
    return To(static_cast<Real<To>>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && sizeof(To) < 4) {
    return static_cast<To>(static_cast<int64_t>(value));  // so that -1.0 becomes 255, as an integer would
  } else {
    return static_cast<To>(value);
  }
}

// Reads and writes at any alignment.
template <class T>
inline T load(const void* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
}

template <class T>
inline void store(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

#ifndef RL_REAL_ONLY
// A Python number. It stays int64 or double until it meets a compute type.
struct Scalar {
  enum Kind : uint8_t { kBool, kInteger, kFloat, kComplex, kNone };

  template <class T>
  T to() const {
    if (kind == kFloat) return convert<T>(real);
    return kind == kComplex ? convert<T>(Complex128(real, imag)) : convert<T>(integer);
  }
  bool is_none() const { return kind == kNone; }

  Kind kind;
  union {
    int64_t integer;
    double real;
  };
  double imag;
};
#endif

}  // namespace rushlight
