// The thread pool. The caller works too, and waits only for chunks that a worker has claimed, so a worker that is
// asleep or has lost its processor costs a loop nothing but its help.
#include "cpu/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/error.h"
#include "cpu/system_files.h"

namespace rushlight::cpu {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kChunksPerThread = 4;
constexpr int kTinyChunks = 61;

// `count`, lowered to the processor time that this process's control group and its ancestors allow.
long within_quota(long count) {
  const auto limit = [&](long quota, long period) {
    if (quota > 0 && period > 0) count = std::min(count, (quota + period - 1) / period);
  };
  limit(number_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), number_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  char own[512] = "";
  if (FILE* file = std::fopen("/proc/self/cgroup", "r")) {
    if (std::fscanf(file, "0::%511s", own) < 1) own[0] = 0;
    std::fclose(file);
  }
  for (std::string group = own;; group.erase(group.rfind('/'))) {
    const std::string path = "/sys/fs/cgroup" + group + "/cpu.max";
    limit(number_in(path), number_in(path, true));
    if (group.find('/') == std::string::npos) return count;
  }
}

int default_thread_count() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  long count = text ? std::strtol(text, nullptr, 10) : 0;
  if (count < 1) {
    count = std::thread::hardware_concurrency();
#ifdef __linux__
    if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    count = within_quota(count);
  }
  return std::clamp<long>(count, 1, kMaxThreads);
}

std::atomic<int> chosen_thread_count;  // zero until it is first needed

thread_local int threads_used = 1;

struct Loop {
  void run(int64_t index) noexcept {
    const auto start = [&](int64_t i) { return count / chunks * i + std::min(i, count % chunks); };
    try {
      if (!failed.load(std::memory_order_relaxed)) body(context, start(index), start(index + 1));
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  detail::Chunk body;
  const void* context;
  int64_t count, chunks;
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;
};

// Held for the length of a threaded loop. A loop inside it, or on another Python thread, runs serially.
std::atomic<bool> busy;

#ifdef _OPENMP

void run_threaded(Loop& loop, int threads) noexcept {
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int64_t index = 0; index < loop.chunks; ++index) loop.run(index);
}

#else

// Waits for a while without leaving the processor. Says whether `done` came true.
template <class Done>
bool spin_until(Done done, int microseconds) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  do {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
 public:
  explicit Pool(int threads) : lanes_(threads) {}
  int threads() const { return lanes_.size(); }

  void run(Loop& loop) {
    loop_ = &loop;
    unfinished_.store(loop.chunks, std::memory_order_relaxed);
    for (int lane = 0; lane < threads(); ++lane)
      lanes_[lane].unclaimed.store(first_chunk(lane + 1) - first_chunk(lane), std::memory_order_release);
    announce();
    drain(0);
    while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, 100))
      std::this_thread::yield();
  }

  void serve(int lane) {
    for (uint64_t seen = 0; !retired_; drain(lane)) {
      const auto has_news = [&] { return epoch_ != seen || retired_; };
      // Waking costs more than most gaps between loops last, but whoever else wants this processor may have it.
      for (int round = 0; round < 20 && !spin_until(has_news, 10); ++round) std::this_thread::yield();
      if (!has_news()) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        news_.wait(lock, has_news);
        --sleepers_;
      }
      seen = epoch_;
    }
  }

  void retire() {
    retired_ = true;
    announce();
  }

 private:
  // Each thread starts on its own run of chunks, so that it meets the data that it left in its cache last time.
  struct alignas(64) Lane {
    std::atomic<int64_t> unclaimed = 0;
  };

  int64_t first_chunk(int lane) const { return (loop_->chunks * lane + threads() - 1) / threads(); }

  void announce() {
    ++epoch_;
    if (sleepers_ == 0) return;
    std::unique_lock{mutex_}.unlock();  // a worker that has counted itself is now really waiting
    news_.notify_all();
  }

  // `loop_` is read only after a claim, which keeps the caller waiting and so the loop alive.
  void drain(int own) {
    int64_t finished = 0;
    for (int i = 0; i < threads(); ++i) {
      const int lane = (own + i) % threads();
      auto& unclaimed = lanes_[lane].unclaimed;
      for (int64_t left = unclaimed; left > 0; left = unclaimed) {
        if (!unclaimed.compare_exchange_weak(left, left - 1)) continue;
        loop_->run(first_chunk(lane + 1) - left);
        ++finished;
      }
    }
    if (finished) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  std::vector<Lane> lanes_;
  std::mutex mutex_;
  std::condition_variable news_;
  alignas(64) std::atomic<uint64_t> epoch_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> retired_ = false;
  Loop* loop_ = nullptr;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
};

// Never destroyed at exit, when a daemon thread may still be using it. A forked child abandons it.
std::shared_ptr<Pool>* pool;

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  busy = false;
});

void restart_pool(int threads) {
  auto* fresh = new std::shared_ptr(std::make_shared<Pool>(threads));
  if (pool) (*pool)->retire();
  delete pool;
  pool = fresh;
  for (int lane = 1; lane < threads; ++lane) std::thread(&Pool::serve, *pool, lane).detach();
}

void run_threaded(Loop& loop, int threads) noexcept {
  try {
    if (!pool || (*pool)->threads() != threads) restart_pool(threads);
  } catch (const std::exception&) {
    // The system has no more threads to give. Those that exist take over the chunks of the rest.
  }
  if (pool) return (*pool)->run(loop);
  for (int64_t index = 0; index < loop.chunks; ++index) loop.run(index);
}

#endif

}  // namespace

int thread_count() {
  if (!chosen_thread_count) chosen_thread_count = default_thread_count();
  return chosen_thread_count;
}

void set_thread_count(int count) {
  require(count > 0, "expected a positive number of threads, got ", count);
  chosen_thread_count = std::min(count, kMaxThreads);
}

void detail::run_in_chunks(int64_t count, int64_t grain, Chunk chunk, const void* context) {
  const int threads = thread_count();
  int64_t chunks = std::min<int64_t>((count - 1) / std::max<int64_t>(grain, 1) + 1, threads * kChunksPerThread);
  if (chunks > threads) chunks -= chunks % threads;
  Loop loop{chunk, context, count, tiny_chunks ? std::min<int64_t>(count, kTinyChunks) : chunks};
  if (threads > 1 && !busy && !busy.exchange(true, std::memory_order_acquire)) {
    threads_used = std::max<int>(threads_used, std::min<int64_t>(threads, loop.chunks));
    run_threaded(loop, threads);
    busy.store(false, std::memory_order_release);
  } else if (tiny_chunks) {
    for (int64_t index = 0; index < loop.chunks; ++index) loop.run(index);
  } else {
    chunk(context, 0, count);
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace rushlight::cpu

// For the journal: the most threads among which a loop of the calling thread's was split, since it last asked.
extern "C" __attribute__((visibility("default"))) int rushlight_take_threads_used() {
  return std::exchange(rushlight::cpu::threads_used, 1);
}
