// What CUDA gives a kernel, for a host compiler. `runtime.cpp` runs the threads.
#pragma once

#include <math.h>
#include <string.h>

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static  // blocks run one at a time

// The struct arrives by address, and the driver learns its size as it would from machine code.
#define RL_KERNEL(name, ...)                                \
  extern "C" const long name##_bytes = sizeof(__VA_ARGS__); \
  extern "C" void name(const __VA_ARGS__& args)

extern "C" {
struct Dim3 {
  unsigned x, y, z;
};
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
unsigned long exchange_in_warp(unsigned mask, unsigned long bits, int apart);
// Every access to global memory passes this. It ends the launch unless the item is aligned and in device memory.
void* check_access(const void* address, unsigned long alignment);
}

#define __builtin_assume(condition)
#define __builtin_assume_aligned check_access

#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)

inline float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short round_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int apart) {
  unsigned long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = exchange_in_warp(mask, bits, apart);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

// Threads change places only at barriers and shuffles, so these need no lock.
template <class T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}
