#include "cpu/caches.h"

#include <unistd.h>

#include <string>

#include "cpu/system_files.h"

namespace rushlight::cpu {
namespace {

// Linux's own account comes first: the C library knows nothing on aarch64, and adds up all the level 3 caches of an
// EPYC.
Caches measure() {
  int64_t sizes[3] = {}, ways = 0;
  for (int index = 0; index < 4; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const long level = number_in(folder + "/level");
    if (level < 1 || level > 3 || sizes[level - 1]) continue;  // a level's data comes before its instructions
    sizes[level - 1] = number_in(folder + "/size") << 10;
    if (level == 1) ways = number_in(folder + "/ways_of_associativity");
  }
#ifdef _SC_LEVEL2_CACHE_SIZE
  constexpr int kNames[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  for (int i = 0; i < 3; ++i) sizes[i] = sizes[i] ? sizes[i] : sysconf(kNames[i]);
#endif
  const auto known = [](int64_t found, int64_t usual) { return found > 0 ? found : usual; };
  return {known(sizes[0], 32 << 10), known(sizes[1], 512 << 10), known(sizes[2], 8 << 20), known(ways, 8)};
}

}  // namespace

const Caches& caches() {
  static const Caches found = measure();
  return found;
}

}  // namespace rushlight::cpu
