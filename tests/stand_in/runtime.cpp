// The stand-in's libcuda.so.1. It runs a kernel's threads as fibres, and leaves the driver's functions to Python.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include "shim.h"

namespace {

constexpr int kMostThreads = 1024, kStackBytes = 128 << 10;
// As in CUresult.
enum Outcome { kSuccess = 0, kNotFound = 500, kIllegalAddress = 700, kMisaligned = 716, kFailed = 719 };
enum State { kReady, kAtBarrier, kAtShuffle, kDone };

struct Fibre {
  jmp_buf place;
  State state;
  unsigned long offered, received;
  int apart;
};

Fibre fibres[kMostThreads];
Fibre* running;
int fibres_made;
jmp_buf scheduler, abandon;
void (*kernel)(const void*);
const void* arguments;
Outcome outcome;

[[noreturn]] void end_launch(Outcome why) {
  outcome = why;
  _longjmp(abandon, 1);
}

void pause(State state) {
  running->state = state;
  if (!_setjmp(running->place)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    pause(kDone);
    kernel(arguments);
  }
}

void make_fibre(int number) {
  static char* stacks[kMostThreads];
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[number] = stacks[number] ? stacks[number] : static_cast<char*>(malloc(kStackBytes));
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, serve, 0);
  running = &fibres[number];
  if (!_setjmp(scheduler)) setcontext(&context);
}

[[gnu::noinline]] void resume(int number) {
  threadIdx = {number % blockDim.x, number / blockDim.x % blockDim.y, number / (blockDim.x * blockDim.y)};
  running = &fibres[number];
  if (!_setjmp(scheduler)) _longjmp(running->place, 1);
}

// Takes a warp as far as it can go alone, and returns the number of its threads that wait at a barrier.
int run_warp(int first, int count) {
  Fibre* const lanes = fibres + first;
  for (;;) {
    int shuffling = 0, waiting = 0;
    for (int lane = count - 1; lane >= 0; --lane) {
      if (lanes[lane].state == kReady) resume(first + lane);
      shuffling += lanes[lane].state == kAtShuffle;
      waiting += lanes[lane].state == kAtBarrier;
    }
    if (!shuffling) return waiting;
    if (shuffling != 32) end_launch(kFailed);  // the mask names a thread that never comes
    for (int lane = 0; lane < 32; ++lane) {
      lanes[lane].received = lanes[lane ^ lanes[lane].apart].offered;
      lanes[lane].state = kReady;
    }
  }
}

// Warps take turns in opposite orders between barriers, so that one that is missing shows.
void run_block(int threads) {
  const int warps = (threads + 31) / 32;
  for (int round = 0;; ++round) {
    int waiting = 0;
    for (int number = 0; number < threads; ++number) fibres[number].state = kReady;
    for (int turn = 0; turn < warps; ++turn) {
      const int first = 32 * (round % 2 ? turn : warps - 1 - turn);
      waiting += run_warp(first, threads - first < 32 ? threads - first : 32);
    }
    if (!waiting) return;
    if (waiting != threads) end_launch(kFailed);  // only some of the threads reached the barrier
  }
}

}  // namespace

extern "C" {

Dim3 threadIdx, blockIdx, blockDim, gridDim;

// A byte for each 256 of all the GPUs' memory, which holds one more than the number of the GPU that has allocated them.
unsigned char* owners;
unsigned long memory_start, memory_bytes;
unsigned char launching;
void* (*find_function)(const char*);

void __syncthreads() { pause(kAtBarrier); }

unsigned long exchange_in_warp(unsigned mask, unsigned long bits, int apart) {
  if (mask != 0xffffffff || apart < 0 || apart > 31) end_launch(kFailed);
  running->offered = bits;
  running->apart = apart;
  pause(kAtShuffle);
  return running->received;
}

void* check_access(const void* address, unsigned long alignment) {
  const unsigned long offset = reinterpret_cast<unsigned long>(address) - memory_start;
  if (offset >= memory_bytes || owners[offset / 256] != launching) end_launch(kIllegalAddress);
  if (offset & (alignment - 1)) end_launch(kMisaligned);
  return const_cast<void*>(address);
}

// `sizes` has the grid's three and then the block's. The blocks run last first, since a GPU promises no order.
int run_kernel(void (*function)(const void*), const unsigned* sizes, const void* parameter, int gpu) {
  kernel = function, arguments = parameter, launching = gpu + 1;
  gridDim = {sizes[0], sizes[1], sizes[2]};
  blockDim = {sizes[3], sizes[4], sizes[5]};
  if (_setjmp(abandon)) return fibres_made = 0, outcome;
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  while (fibres_made < threads) make_fibre(fibres_made++);
  for (blockIdx.z = gridDim.z; blockIdx.z--;)
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
      for (blockIdx.x = gridDim.x; blockIdx.x--;) run_block(threads);
  return kSuccess;
}

// The only symbol that NVIDIA's bindings look up in the library.
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long, int*) {
  *function = find_function(name);
  return *function ? kSuccess : kNotFound;
}
}
