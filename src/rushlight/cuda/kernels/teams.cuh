// Threads that work together. A block is blockDim.y teams of blockDim.x threads; both are powers of two, and together
// they make whole warps. A team with nothing to do still goes through every shuffle and barrier.
#pragma once

#include "quads.cuh"

RL_INLINE int64_t team_number() { return int64_t(blockIdx.x) * blockDim.y + threadIdx.y; }

template <class T>
RL_INLINE T shuffled(T value, int apart) {
  if constexpr (is_complex<T>)
    return {shuffled(value.re, apart), shuffled(value.im, apart)};
  else if constexpr (is_same<T, bool>)
    return shuffled(int(value), apart);
  else
    return __shfl_xor_sync(0xffffffff, value, apart);
}

// Gives every thread its team's values combined, in an order that depends only on the team's size.
template <class T, class Combine>
RL_INLINE T combine_team(T value, Combine combine) {
#pragma unroll 1
  for (int apart = (blockDim.x < 32 ? blockDim.x : 32) / 2; apart; apart /= 2)
    value = combine(value, shuffled(value, apart));
  if (blockDim.x <= 32) return value;
  __shared__ T totals[kMostThreads / 32];
  const int warps = blockDim.x / 32, first = threadIdx.y * warps;
  __syncthreads();  // the last call's totals may still be being read
  if (threadIdx.x % 32 == 0) totals[first + threadIdx.x / 32] = value;
  __syncthreads();
  value = totals[first];
#pragma unroll 1
  for (int warp = 1; warp < warps; ++warp) value = combine(value, totals[first + warp]);
  return value;
}

// Contiguous tensors taken as [outer, length, inner], in which `count` lines run along the middle dimension.
struct Lines {
  int64_t count, length, inner;
};

// A quad of a line.
struct Step {
  // From a tensor of the lines' shape.
  template <class T>
  RL_INLINE Four<T> read(Array array) const {
    return read_four<T>(array.address(index), stride * item_size(array.type), count, array.type);
  }
  template <class T>
  RL_INLINE void write(Array array, Four<T> values) const {
    write_four(array.address(index), stride * item_size(array.type), count, array.type, values);
  }
  // From a vector that is as long as a line.
  template <class T>
  RL_INLINE Four<T> read_shared(Array array) const {
    return read_four<T>(array.address(first), item_size(array.type), count, array.type);
  }

  int64_t first, index, stride;  // the position in the line; the same in the tensor; the distance between lanes
  int count;
};

// This team's line.
struct Line {
  RL_INLINE explicit Line(const Lines& lines, int64_t number = team_number())
      : number(number),
        exists(number < lines.count),
        length(exists ? lines.length : 0),
        stride(lines.inner),
        start(stride == 1 ? number * length : number / stride * length * stride + number % stride) {}

  RL_INLINE bool leads() const { return exists && threadIdx.x == 0; }
  RL_INLINE Step step(int64_t first) const {
    return {first, start + first * stride, stride, int(length - first < 4 ? length - first : 4)};
  }

  template <class Body>
  RL_INLINE void each(Body body) const {
#pragma unroll 1
    for (int64_t first = 4 * threadIdx.x; first < length; first += 4 * blockDim.x) body(step(first));
  }

  // `terms` gives the four values of a step.
  template <class T, class Combine, class Terms>
  RL_INLINE T fold(T total, Combine combine, Terms terms) const {
    each([&](Step at) {
      const Four<T> values = terms(at);
      RL_EACH_LANE(i) if (i < at.count) total = combine(total, values[i]);
    });
    return combine_team(total, combine);
  }

  template <class T, class Terms>
  RL_INLINE T sum(Terms terms) const {
    return fold(T(0), [](T a, T b) { return a + b; }, terms);
  }

  int64_t number;
  bool exists;
  int64_t length, stride, start;
};

template <class Lane>
RL_INLINE auto by_lane(Lane lane) {
  Four<decltype(lane(0))> values;
  RL_EACH_LANE(i) values[i] = lane(i);
  return values;
}
