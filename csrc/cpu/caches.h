// The processor's data caches, from which kernels size their blocks.
#pragma once

#include <cstdint>

namespace rushlight::cpu {

struct Caches {
  int64_t level1, level2, level3;  // in bytes; the last is shared between threads
  int64_t level1_ways;
};

const Caches& caches();

}  // namespace rushlight::cpu
