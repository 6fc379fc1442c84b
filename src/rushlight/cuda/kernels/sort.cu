// A stable merge sort. A team ranks a tile of a line; then each launch merges pairs of runs, in which every element
// finds its own place by bisecting the other run. Elements travel as unsigned keys, so one kernel serves every dtype.
#include "teams.cuh"

struct alignas(16) Entry {
  RL_INLINE bool precedes(Entry other) const {
    return key < other.key || (key == other.key && position < other.position);
  }

  uint64_t key;
  int64_t position;
};

struct Tiles {
  Entry* out;  // [lines, length]
  Array input;
  int64_t descending;
  Lines lines;
};

// NaN is the largest, and the two zeros are equal.
RL_INLINE uint64_t key_of(Array input, int64_t index) {
  constexpr uint64_t kSign = uint64_t(1) << 63;
  if (input.type <= kInt64) return input.read<int64_t>(index) ^ kSign;
  const double value = input.read<double>(index);
  const uint64_t bits = __double_as_longlong(value);
  return value != value ? ~uint64_t(0) : value < 0 ? ~bits : bits | kSign;
}

RL_KERNEL(sort_tiles, Tiles) {
  __shared__ uint64_t all_keys[kMostThreads];
  uint64_t* const keys = all_keys + threadIdx.y * blockDim.x;
  const int64_t tiles = (args.lines.length + blockDim.x - 1) / blockDim.x, first = team_number() % tiles * blockDim.x;
  const Line line(args.lines, team_number() / tiles);
  const int64_t position = first + threadIdx.x;
  if (position < line.length) {
    const uint64_t key = key_of(args.input, line.start + position * line.stride);
    keys[threadIdx.x] = args.descending ? ~key : key;
  }
  __syncthreads();
  if (position >= line.length) return;
  const Entry own{keys[threadIdx.x], position};
  const int count = line.length - first < blockDim.x ? line.length - first : blockDim.x;
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += Entry{keys[i], first + i}.precedes(own);
  item_at<Entry>(args.out + line.number * line.length + first + rank) = own;
}

struct Runs {
  Entry *out, *input;
  int64_t count, length, run;  // all the entries; those in a line; those in a sorted run, a power of two
};

RL_KERNEL(merge_runs, Runs) {
  if (thread_number() >= args.count) return;
  const int64_t place = thread_number() % args.length, start = thread_number() - place;
  const int64_t own_run = place & -args.run, other_run = own_run ^ args.run;
  const Entry own = item_at<Entry>(args.input + thread_number());
  int64_t low = other_run, high = other_run + args.run < args.length ? other_run + args.run : args.length;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (item_at<Entry>(args.input + start + middle).precedes(own))
      low = middle + 1;
    else
      high = middle;
  }
  item_at<Entry>(args.out + start + (own_run & ~args.run) + (place - own_run) + (low - other_run)) = own;
}
