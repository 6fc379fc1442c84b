// The element types, and how a kernel is declared, reaches memory and reports an error.
//
// Kernels are compiled for a few compute types only. The dtype in memory is a run-time argument, which is the same for
// every thread, so choosing by it costs a branch that never diverges. Every function here is a device function.
#pragma once

#define RL_INLINE __forceinline__
#define RL_OUTLINE __noinline__

// A kernel takes one struct, `args`. Its fields are all 8 bytes wide, so Python can pack it without minding padding.
#ifndef RL_KERNEL
#define RL_KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(kMostThreads) name(const __grid_constant__ __VA_ARGS__ args)
#endif

#ifdef __CUDACC_RTC__  // which has no C library, and no header for halves
#define NAN __int_as_float(0x7fc00000)
#define HUGE_VAL __longlong_as_double(0x7ff0000000000000)

RL_INLINE float widen_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

RL_INLINE unsigned short round_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

constexpr int kMostThreads = 256;  // in a block

// One byte. Any value but zero is true, because a view of other bytes may hold anything.
struct Bool {
  uint8_t bits;
};
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class R>
struct alignas(2 * sizeof(R)) Complex {
  Complex() = default;
  Complex(R real, R imag = 0) : re(real), im(imag) {}
  R real() const { return re; }
  R imag() const { return im; }

  friend Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend Complex operator*(Complex a, Complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
  friend Complex operator*(Complex z, R by) { return {z.re * by, z.im * by}; }
  friend Complex operator*(R by, Complex z) { return z * by; }
  friend Complex operator/(Complex z, R by) { return {z.re / by, z.im / by}; }
  friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }

  R re, im;
};
using Complex64 = Complex<float>;
using Complex128 = Complex<double>;

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool is_complex = is_same<T, Complex64> || is_same<T, Complex128>;

template <class To, class From>
RL_INLINE To convert(From x) {
  if constexpr (is_same<To, From>) {
    return x;
  } else if constexpr (is_same<From, Bool>) {
    return convert<To>(x.bits != 0);
  } else if constexpr (is_same<From, Float16>) {
    return convert<To>(widen_half(x.bits));
  } else if constexpr (is_same<From, BFloat16>) {
    return convert<To>(__uint_as_float(uint32_t(x.bits) << 16));
  } else if constexpr (is_same<To, Bool> || is_same<To, bool>) {
    return To{x != From(0)};
  } else if constexpr (is_complex<From>) {
    if constexpr (is_complex<To>)
      return To(x.re, x.im);
    else
      return convert<To>(x.re);
  } else if constexpr (is_same<To, Float16>) {
    return {round_to_half(float(x))};
  } else if constexpr (is_same<To, BFloat16>) {
    const uint32_t all = __float_as_uint(float(x));
    return {uint16_t(x != x ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16)};
  } else if constexpr (is_float<From> && !is_float<To> && !is_complex<To>) {
    return To(int64_t(x));  // so that -1.0 becomes 255, as an integer would
  } else {
    return To(x);
  }
}

// The built-in dtypes, in the core's order.
enum Type { kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kHalf, kBFloat, kFloat, kDouble, kComplex64, kComplex128 };

RL_INLINE int item_size(int type) { return 1 << (0x433211321000 >> 4 * type & 7); }

// Calls `visit` with a value of the C++ type of `type`.
template <class Visitor>
RL_INLINE auto visit_type(int type, Visitor visit) {
  switch (type) {
    case kFloat: return visit(float());
    case kBFloat: return visit(BFloat16());
    case kHalf: return visit(Float16());
    case kBool: return visit(Bool());
    case kUInt8: return visit(uint8_t());
    case kInt8: return visit(int8_t());
    case kInt16: return visit(int16_t());
    case kInt32: return visit(int32_t());
    case kInt64: return visit(int64_t());
    case kDouble: return visit(double());
    case kComplex64: return visit(Complex64());
    default: return visit(Complex128());
  }
}

// The same with some type of that size, for code that only moves elements.
template <class Visitor>
RL_INLINE void visit_size(int type, Visitor visit) {
  switch (item_size(type)) {
    case 4: return visit(uint32_t());
    case 2: return visit(uint16_t());
    case 8: return visit(uint64_t());
    case 1: return visit(uint8_t());
    default: return visit(Complex128());
  }
}

// The item at an address. Saying that it lies in global memory spares the GPU finding that out at each access.
template <class S>
RL_INLINE S& item_at(const void* address) {
  __builtin_assume(__isGlobal(address));
  return *static_cast<S*>(__builtin_assume_aligned(address, alignof(S)));
}

enum class ErrorKind { None, Runtime, Value, Index, Type, NotImplemented, Overflow };

// The first error that any kernel met. The host reads it whenever it waits, and sets `fault` when it loads a module.
struct Fault {
  int32_t kind, has_numbers;
  int64_t numbers[2];  // for the message's two `{}`
  char message[232];
};
extern "C" {
__device__ Fault* fault;
}

RL_OUTLINE inline void report(ErrorKind kind, const char* message, bool has_numbers, int64_t first, int64_t second) {
  Fault& record = item_at<Fault>(fault);
  if (atomicCAS(&record.kind, 0, int(kind))) return;
  record.has_numbers = has_numbers;
  record.numbers[0] = first;
  record.numbers[1] = second;
#pragma unroll 1
  for (int i = 0; message[i] && i < int(sizeof(record.message)); ++i) record.message[i] = message[i];
}

// Unlike the CPU's, these return.
template <ErrorKind kind>
RL_INLINE void fail(const char* message) {
  report(kind, message, false, 0, 0);
}

template <ErrorKind kind>
RL_INLINE void fail(const char* message, int64_t first, int64_t second) {
  report(kind, message, true, first, second);
}
