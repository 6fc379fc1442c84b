// Sums of rows of a table, without a copy of each row on the way.
#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

// Row `bag` of `out` gets the rows that the indices from `bounds[bag]` to `bounds[bag + 1]` name, but for `padding`.
template <class T>
void bag_sums(Dense<T> out, RawInput table, Dense<const int64_t> indices, Dense<const int64_t> bounds,
              Dense<const T> factors, int64_t padding) {
  constexpr int64_t kRun = 16;  // rows that are added up before their sum joins the float64 totals
  const int64_t bags = bounds.numel() - 1, count = indices.numel();
  require(table.ndim == 2 && table.type == scalar_type_of<T>() && out.numel() == bags * table.size(1) &&
              (!factors || factors.numel() == count),
          "the operands disagree");
  const int64_t rows = table.size(0), width = table.size(1), step = table.stride(1) * sizeof(T);
  parallel_for(bags, grain_for(width * (1 + count / std::max<int64_t>(bags, 1))), [&](int64_t begin, int64_t end) {
    const Scratch<double> totals(width);
    for (int64_t bag = begin; bag < end; ++bag) {
      T* sums = &out[bag * width];
      std::fill_n(sums, width, 0);
      const int64_t first = std::max<int64_t>(bounds[bag], 0), last = std::min(bounds[bag + 1], count);
      for (int64_t i = first; i < last; ++i) {
        if (i > first && (i - first) % kRun == 0)
          for (int64_t j = 0; j < width; ++j)
            totals[j] = (i - first > kRun ? totals[j] : 0) + std::exchange(sums[j], 0);
        const int64_t index = indices[i];
        require<ErrorKind::Index>(0 <= index && index < rows, "index ", +index, " is not one of the ", rows, " rows");
        if (index == padding) continue;
        const char* row = table.data + index * table.stride(0) * int64_t{sizeof(T)};
        const T factor = factors ? factors[i] : 1;
        const auto add = [=](auto apart) {
#pragma omp simd
          for (int64_t j = 0; j < width; ++j) sums[j] += factor * load<T>(row + j * apart);
        };
        step == sizeof(T) ? add(std::integral_constant<int64_t, sizeof(T)>()) : add(step);
      }
      for (int64_t j = 0; last - first > kRun && j < width; ++j) sums[j] += totals[j];
    }
  });
}
RL_KERNEL(bag_sums, Floats);

}  // namespace
}  // namespace rushlight::cpu
