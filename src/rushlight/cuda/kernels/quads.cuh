// How threads find their elements. A thread takes a quad: up to four neighbours along one axis, which are one wide load
// where they are adjacent and aligned. Positions and offsets are 64-bit throughout. `geometry.py` packs these structs.
#pragma once

#include "maths.cuh"

#define RL_EACH_LANE(i) _Pragma("unroll") for (int i = 0; i < 4; ++i)

template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four {
  RL_INLINE T& operator[](int i) { return lanes[i]; }
  RL_INLINE T operator[](int i) const { return lanes[i]; }

  T lanes[4];
};

template <class S>
RL_INLINE bool is_one_load(const char* address, int64_t step, int count) {
  return count == 4 && step == sizeof(S) && uint64_t(address) % alignof(Four<S>) == 0;
}

template <class T>
RL_OUTLINE T read_one(const char* address, int type) {
  return visit_type(type, [=]<class S>(S) { return convert<T>(item_at<S>(address)); });
}

template <class T>
RL_OUTLINE void write_one(char* address, int type, T value) {
  visit_type(type, [=]<class S>(S) { item_at<S>(address) = convert<S>(value); });
}

// Lanes past `count` repeat the first, so that a formula meets no value that is not in its operands.
template <class T, class S>
RL_INLINE Four<T> read_stored(const char* address, int64_t step, int count) {
  Four<S> stored;
  if (is_one_load<S>(address, step, count))
    stored = item_at<Four<S>>(address);
  else
    RL_EACH_LANE(i) stored[i] = item_at<S>(address + (i < count ? i : 0) * step);
  Four<T> values;
  RL_EACH_LANE(i) values[i] = convert<T>(stored[i]);
  return values;
}

template <class S, class T>
RL_INLINE void write_stored(char* address, int64_t step, int count, Four<T> values) {
  Four<S> stored;
  RL_EACH_LANE(i) stored[i] = convert<S>(values[i]);
  if (is_one_load<S>(address, step, count))
    item_at<Four<S>>(address) = stored;
  else
    RL_EACH_LANE(i) if (i < count) item_at<S>(address + i * step) = stored[i];
}

// Calls `visit` as `visit_type` does, if `type` is one that T is usually computed from, and says whether it was.
template <class T, class Visitor>
RL_INLINE bool visit_usual_type(int type, Visitor visit) {
  if constexpr (is_same<T, float>) {
    if (type == kFloat) return visit(float()), true;
    if (type == kBFloat) return visit(BFloat16()), true;
    if (type == kHalf) return visit(Float16()), true;
  } else if constexpr (is_same<T, double>) {
    if (type == kDouble) return visit(double()), true;
  } else if constexpr (is_same<T, int64_t>) {
    if (type == kInt64) return visit(int64_t()), true;
    if (type == kInt32) return visit(int32_t()), true;
  } else if constexpr (is_same<T, bool>) {
    if (type == kBool) return visit(Bool()), true;
  }
  return false;
}

template <class T>
RL_OUTLINE Four<T> read_four(const char* address, int64_t step, int count, int type) {
  Four<T> values;
  if (!visit_usual_type<T>(type, [&]<class S>(S) { values = read_stored<T, S>(address, step, count); }))
    RL_EACH_LANE(i) values[i] = read_one<T>(address + (i < count ? i : 0) * step, type);
  return values;
}

template <class T>
RL_OUTLINE void write_four(char* address, int64_t step, int count, int type, Four<T> values) {
  if (!visit_usual_type<T>(type, [&]<class S>(S) { write_stored<S>(address, step, count, values); }))
    RL_EACH_LANE(i) if (i < count) write_one(address + i * step, type, values[i]);
}

// A tensor's first element and its dtype. One that was passed as None tests false.
struct Array {
  RL_INLINE explicit operator bool() const { return data; }
  RL_INLINE char* address(int64_t index) const { return data + index * item_size(type); }

  template <class T>
  RL_INLINE T read(int64_t index) const {
    return read_one<T>(address(index), type);
  }
  template <class T>
  RL_INLINE void write(int64_t index, T value) const {
    write_one(address(index), type, value);
  }

  char* data;
  int64_t type;
};

RL_INLINE int64_t thread_number() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// The positions of a shape, and their offsets in bytes in each of N tensors. The innermost axis comes first.
template <int N>
struct Walk {
  static constexpr int kNearAxes = 4;

  struct Axis {
    int64_t size, strides[N];
  };

  RL_INLINE void add_offsets(uint64_t position, int64_t (&offsets)[N]) const {
#pragma unroll 1
    for (int d = 0; position; ++d) {
      const Axis axis = d < kNearAxes ? near[d] : item_at<Axis>(far + d - kNearAxes);
      const uint64_t rest = position < uint64_t(axis.size) ? 0 : position / axis.size;
#pragma unroll
      for (int k = 0; k < N; ++k) offsets[k] += int64_t(position - rest * axis.size) * axis.strides[k];
      position = rest;
    }
  }

  int64_t count;
  const Axis* far;  // the few shapes that have more axes keep those in device memory, so that arguments stay short
  Axis near[kNearAxes];
};

// The same, with the innermost axis cut into quads.
template <int N>
struct Quads {
  // Returns the number of elements in that quad.
  RL_INLINE int add_offsets(uint64_t quad, int64_t (&offsets)[N]) const {
    const uint64_t row = quad < uint64_t(in_row) ? 0 : quad / in_row;
    const int64_t first = 4 * (quad - row * in_row);
    rows.add_offsets(row, offsets);
#pragma unroll
    for (int k = 0; k < N; ++k) offsets[k] += first * steps[k];
    return length - first < 4 ? length - first : 4;
  }

  int64_t count, length, in_row, steps[N];
  Walk<N> rows;
};
