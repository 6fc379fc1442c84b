// What the kernels of `compile` are written in terms of. `rushlight/compiler/cuda.py` writes them and packs
// `Arguments`.
//
// A team of threads takes one position of the kept axes, and shares out the folded ones. With none, it is one thread.
#pragma once

#include "teams.cuh"

namespace fused {

// An item in the type that formulas compute with.
template <class Item>
RL_INLINE auto widened(Item item) {
  if constexpr (is_same<Item, Bool>)
    return convert<bool>(item);
  else if constexpr (is_same<Item, Float16> || is_same<Item, BFloat16>)
    return convert<float>(item);
  else if constexpr (is_float<Item>)
    return item;
  else
    return int64_t(item);
}

template <class Item, class T>
RL_INLINE Item narrowed(T x) {
  return convert<Item>(x);
}

// A number as a tensor of `Item` would hold it.
template <class Item, class T>
RL_INLINE auto as(T x) {
  return widened(narrowed<Item>(x));
}

union Number {
  int64_t integer;
  double real;
};

// The kept axes come first, and each group has its innermost first.
template <int kOperandCount, int kNumbers, int kKeptAxes, int kAllAxes>
struct Arguments {
  static constexpr int kOperands = kOperandCount, kKept = kKeptAxes, kAxes = kAllAxes;

  char* data[kOperands];
  Number numbers[kNumbers];
  char* partials;     // [fold, team, part], where the folded positions are split among several blocks
  int64_t gathering;  // set in the second launch, which merges those
  int64_t teams, folded, parts;
  struct {
    int64_t size, strides[kOperands];  // in items
  } axes[kAxes];
};

template <class Given>
struct Position {
  // Moves to the `number`th position of some axes.
  template <int kFirst, int kLast>
  RL_INLINE Position along(int64_t number) const {
    Position moved = *this;
#pragma unroll
    for (int dim = kFirst; dim < kLast; ++dim) {
      const int64_t size = args.axes[dim].size;
      // Dividing 64-bit numbers is several times slower.
      const int64_t rest = dim + 1 == kLast        ? 0
                           : (number | size) >> 32 ? number / size
                                                   : uint32_t(number) / uint32_t(size);
#pragma unroll
      for (int i = 0; i < Given::kOperands; ++i) moved.offsets[i] += (number - rest * size) * args.axes[dim].strides[i];
      number = rest;
    }
    return moved;
  }

  template <class Item>
  RL_INLINE Item& item(int operand) const {
    return item_at<Item>(args.data[operand] + offsets[operand] * sizeof(Item));
  }

  const Given& args;
  int64_t offsets[Given::kOperands] = {};
};

template <class Given>
struct Team {
  RL_INLINE explicit Team(const Given& args)
      : args(args),
        number(team_number()),
        exists(number < args.teams),
        corner(Position<Given>{args}.template along<0, Given::kKept>(exists ? number : 0)) {}

  RL_INLINE bool leads() const { return exists && threadIdx.x == 0; }

  // Calls `body` with each of this thread's positions.
  template <class Body>
  RL_INLINE void each(Body body) const {
    if (!exists || args.gathering) return;
    const int64_t step = blockDim.x * args.parts;
    for (int64_t at = int64_t(blockIdx.y) * blockDim.x + threadIdx.x; at < args.folded; at += step)
      body(corner.template along<Given::kKept, Given::kAxes>(at));
  }

  // Makes this thread's total the team's. It is not whole in the first of two launches, which stores it.
  template <class T, class Combine>
  RL_INLINE bool finish(int fold, T& total, Combine combine) const {
    const auto partial = [&](int64_t part) -> T& {
      return item_at<T>(args.partials + ((fold * args.teams + number) * args.parts + part) * sizeof(Number));
    };
    if (exists && args.gathering)
      for (int64_t part = threadIdx.x; part < args.parts; part += blockDim.x) total = combine(total, partial(part));
    total = combine_team(total, combine);
    const bool whole = args.gathering || args.parts == 1;
    if (!whole && leads()) partial(blockIdx.y) = total;
    return whole;
  }

  const Given& args;
  int64_t number;
  bool exists;
  Position<Given> corner;
};

}  // namespace fused
