// The frame of every reduction. A team folds the elements of one result, or with several `parts` a share of them; then
// it leaves its total in `out`, and a second launch, `merging`, folds those. No atomics, so every run gives the same.
#pragma once

#include "teams.cuh"

struct Reduction {
  Array out, input;
  int64_t merging, part_stride, count;  // count: of the elements behind each result
  Walk<2> kept;                         // in `input` and `out`
  Quads<1> folded;
};

// `Fold` has the types Input and Total, and start, element, combine and finish.
template <class Fold>
RL_INLINE void reduce(const Reduction& args) {
  using Total = typename Fold::Total;
  const bool exists = team_number() < args.kept.count;
  int64_t origins[2] = {};
  if (exists) args.kept.add_offsets(team_number(), origins);
  Total total = Fold::start();
  const int64_t end = exists ? args.folded.count : 0, pace = gridDim.y * blockDim.x, step = args.folded.steps[0];
#pragma unroll 1
  for (int64_t quad = blockIdx.y * blockDim.x + threadIdx.x; quad < end; quad += pace) {
    int64_t offset[1] = {origins[0]};
    const int count = args.folded.add_offsets(quad, offset);
    const char* address = args.input.data + offset[0];
    Four<Total> terms;
    if (args.merging) {
      terms = read_stored<Total, Total>(address, step, count);
    } else {
      const auto values = read_four<typename Fold::Input>(address, step, count, args.input.type);
      RL_EACH_LANE(i) terms[i] = Fold::element(values[i]);
    }
    RL_EACH_LANE(i) if (i < count) total = Fold::combine(total, terms[i]);
  }
  total = combine_team(total, [](Total a, Total b) { return Fold::combine(a, b); });
  if (!exists || threadIdx.x) return;
  char* address = args.out.data + origins[1];
  if (gridDim.y > 1)
    item_at<Total>(address + blockIdx.y * args.part_stride) = total;
  else
    write_one(address, args.out.type, Fold::finish(total, args.count));
}
