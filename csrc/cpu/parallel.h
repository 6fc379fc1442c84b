// The one way to use several threads.
#pragma once

#include <algorithm>
#include <cstdint>

namespace rushlight::cpu {

// About this many cheap element operations pay for handing a chunk to another thread.
constexpr int64_t kGrain = 32768;

// The grain for a loop in which one step costs about `work` cheap element operations.
inline int64_t grain_for(int64_t work) { return std::max<int64_t>(1, kGrain / std::max<int64_t>(1, work)); }

int thread_count();
void set_thread_count(int count);

// A switch for tests: every loop of two or more steps is split, whatever its grain.
inline bool tiny_chunks = false;

namespace detail {
using Chunk = void (*)(const void* context, int64_t begin, int64_t end);
void run_in_chunks(int64_t count, int64_t grain, Chunk chunk, const void* context);
}  // namespace detail

// Calls `body(begin, end)` on ranges that cover [0, count), each about `grain` steps or more. Small work, and a loop
// inside another, stays on the calling thread. The first exception from any range is thrown again here.
// Where the ranges fall depends on the thread count, so a result must not.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  if (count <= grain && !tiny_chunks) return body(0, count);
  const auto chunk = [](const void* context, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  detail::run_in_chunks(count, grain, chunk, &body);
}

}  // namespace rushlight::cpu
