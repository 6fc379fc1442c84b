// Substitution through small triangles. A large one is cut into these and matrix products by its rule.
#include "cpu/kernel.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

// Replaces each matrix of `sides` by the X for which `matrices @ X` equals it.
template <class T>
void substitute(Dense<T> sides, Dense<const T> matrices, bool upper, bool unit) {
  constexpr int64_t kBand = 128;  // columns that are solved together, within the first-level cache
  require(sides.ndim >= 2, "expected matrices");
  if (!sides.numel()) return;
  const int64_t size = sides.size(sides.ndim - 2), width = sides.size(sides.ndim - 1);
  const int64_t batch = sides.numel() / (size * width), bands = (width + kBand - 1) / kBand;
  require(matrices.numel() == batch * size * size, "the operands disagree");
  parallel_for(batch * bands, grain_for(size * size * std::min(width, kBand) / 8), [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t first = job % bands * kBand, count = std::min(kBand, width - first);
      const T* matrix = &matrices[job / bands * size * size];
      T* band = &sides[job / bands * size * width + first];
      for (int64_t step = 0; step < size; ++step) {
        const int64_t i = upper ? size - 1 - step : step;
        T* row = band + i * width;
        for (int64_t k = upper ? i + 1 : 0; k < (upper ? size : i); ++k) {
          const T factor = matrix[i * size + k], *known = band + k * width;
          for (int64_t j = 0; j < count; ++j) row[j] = row[j] - factor * known[j];
        }
        if (unit) continue;
        const T pivot = matrix[i * size + i];
        for (int64_t j = 0; j < count; ++j) row[j] = row[j] / pivot;
      }
    }
  });
}
RL_KERNEL(substitute, Inexact);

}  // namespace
}  // namespace rushlight::cpu
