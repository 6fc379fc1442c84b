// Running sums and products. A team takes one segment of a line. Where a line has several, a first launch finds their
// totals, those are scanned in turn, and a second launch starts each segment from what came before it.
#include "teams.cuh"

struct Scan {
  Array out, input;  // without `out`, `totals` is written instead of read
  Array totals;      // [lines, segments]
  int64_t product, reverse, segments, segment_length;
  Lines lines;
};

template <class T>
RL_INLINE void scan(const Scan& args) {
  __shared__ T all_totals[kMostThreads];
  T* const totals = all_totals + threadIdx.y * blockDim.x;
  const T identity = T(args.product);
  const auto combine = [&](T a, T b) { return args.product ? a * b : a + b; };
  Line line(args.lines, team_number() / args.segments);
  if (args.reverse) line.start += (line.length - 1) * line.stride, line.stride = -line.stride;
  const int64_t segment = team_number() % args.segments;
  T carried = args.out && segment && line.exists ? args.totals.read<T>(team_number() - 1) : identity;
#pragma unroll 1
  for (int64_t done = 0; done < args.segment_length; done += 4 * blockDim.x) {
    const int64_t first = segment * args.segment_length + done + 4 * threadIdx.x;
    const bool works = first < line.length;
    const Step at = line.step(first);
    Four<T> values = {{identity, identity, identity, identity}};
    if (works) values = at.read<T>(args.input);
    RL_EACH_LANE(i) if (i) values[i] = works && i < at.count ? combine(values[i - 1], values[i]) : values[i - 1];
    totals[threadIdx.x] = values[3];
    __syncthreads();
#pragma unroll 1
    for (unsigned apart = 1; apart < blockDim.x; apart *= 2) {
      T total = totals[threadIdx.x];
      if (threadIdx.x >= apart) total = combine(totals[threadIdx.x - apart], total);
      __syncthreads();
      totals[threadIdx.x] = total;
      __syncthreads();
    }
    const T before = threadIdx.x ? combine(carried, totals[threadIdx.x - 1]) : carried;
    carried = combine(carried, totals[blockDim.x - 1]);
    __syncthreads();
    if (works && args.out) at.write(args.out, by_lane([&](int i) { return combine(before, values[i]); }));
  }
  if (!args.out && line.leads()) args.totals.write(team_number(), carried);
}

RL_KERNEL(scan_int64, Scan) { scan<int64_t>(args); }
RL_KERNEL(scan_float64, Scan) { scan<double>(args); }
RL_KERNEL(scan_complex128, Scan) { scan<Complex128>(args); }
