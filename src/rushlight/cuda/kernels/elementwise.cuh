// The frame of every kernel that treats each element alone. `elementwise.py` packs its arguments.
#pragma once

#include "quads.cuh"

// What stands in place of a dtype for an argument that is no tensor.
enum { kInteger = kComplex128 + 1, kInexact, kNone };

// N arguments, each of which is a tensor, a number or None. The tensors have been broadcast to one shape.
template <int N>
struct Elementwise {
  struct Slot {
    union {
      char* data;
      int64_t integer;
      double real;
    };
    double imag;
  };

  Slot slots[N];
  int64_t types[N];
  int64_t choice;  // among the kernel's bodies
  Quads<N> quads;
};

// This thread's elements. It tests false if there are none.
template <int N>
struct Quad {
  RL_INLINE explicit Quad(const Elementwise<N>& args) : args(args) {
    if (thread_number() < args.quads.count) count = args.quads.add_offsets(thread_number(), offsets);
  }
  RL_INLINE explicit operator bool() const { return count; }
  RL_INLINE bool is_none(int k) const { return args.types[k] == kNone; }

  template <class T>
  RL_INLINE T number(int k) const {
    const auto& slot = args.slots[k];
    return args.types[k] == kInexact ? convert<T>(Complex128(slot.real, slot.imag)) : convert<T>(slot.integer);
  }

  template <class T>
  RL_INLINE Four<T> read(int k) const {
    return read_four<T>(args.slots[k].data + offsets[k], args.quads.steps[k], count, args.types[k]);
  }

  // For an argument that may be a number.
  template <class T>
  RL_INLINE Four<T> operand(int k) const {
    if (args.types[k] < kInteger) return read<T>(k);
    const T value = number<T>(k);
    return {{value, value, value, value}};
  }

  template <class T>
  RL_INLINE void write(int k, Four<T> values) const {
    write_four(args.slots[k].data + offsets[k], args.quads.steps[k], count, args.types[k], values);
  }

  const Elementwise<N>& args;
  int64_t offsets[N] = {};
  int count = 0;
};
