// Reading images and volumes between their points, and the adjoint of that. Outside them everything is zero.
#include <algorithm>
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

constexpr int kBlock = 256, kMostCorners = 8;
constexpr int64_t kLargestPlane = (int64_t{1} << 31) - 256;  // so that a side is an int32 even when rounded to a float

// The sizes in a call. A lattice is (batch, channels, sides...), its samples are (batch, channels, points), and the
// positions are (batch, rank, points), with the last side's coordinate first.
struct Extents {
  Extents(const Operand& lattice, const Operand& samples, const Operand& positions) : rank(lattice.ndim - 2) {
    require((rank == 2 || rank == 3) && samples.ndim == 3 && positions.ndim == 3 && positions.size(1) == rank &&
                samples.size(0) == lattice.size(0) && samples.size(1) == lattice.size(1) &&
                positions.size(0) == samples.size(0) && positions.size(2) == samples.size(2),
            "the operands disagree");
    batch = samples.size(0), channels = samples.size(1), points = samples.size(2);
    for (int axis = 0; axis < rank; ++axis) {
      sides[axis] = lattice.size(lattice.ndim - 1 - axis);
      require(0 < sides[axis] && sides[axis] < kLargestPlane / plane, "expected planes of 1 to 2^31 points");
      plane *= sides[axis];
    }
  }

  int rank;
  int64_t batch, channels, points, plane = 1, sides[3];
};

// For a block of points, the offset in a plane of each corner around them, negative if it is outside, and its weight.
// Along the axes whose bits are set in `slopes`, the weights are those of the derivative.
template <class T>
struct Corners {
  Corners(const Extents& extents, const T* positions, int64_t remaining, int64_t slopes)
      : count(std::min<int64_t>(kBlock, remaining)) {
    std::fill_n(offsets[0], count, 0);
    std::fill_n(weights[0], count, 1);
    int32_t stride = 1;
    for (int axis = 0; axis < extents.rank; stride *= extents.sides[axis++]) {
      const int32_t side = extents.sides[axis];
      const bool slope = slopes >> axis & 1;
      const T* along = positions + axis * extents.points;
      for (int low = 0, high = 1 << axis; low < 1 << axis; ++low, ++high) {
#pragma omp simd
        for (int i = 0; i < count; ++i) {
          const T below = std::floor(along[i]), past = along[i] - below, weight = weights[low][i];
          const int32_t index = below >= -1 && below <= side ? below : -2;
          const int32_t offset = offsets[low][i];
          offsets[low][i] = offset >= 0 && index >= 0 && index < side ? offset + index * stride : -1;
          offsets[high][i] = offset >= 0 && index >= -1 && index < side - 1 ? offset + (index + 1) * stride : -1;
          weights[low][i] = slope ? -weight : weight * (1 - past);
          weights[high][i] = slope ? weight : weight * past;
        }
      }
    }
  }

  int count;
  int32_t offsets[kMostCorners][kBlock];
  T weights[kMostCorners][kBlock];
};

template <class T>
void read_between(Dense<T> out, Dense<const T> input, Dense<const T> positions, int64_t slopes) {
  const Extents extents(input, out, positions);
  const int64_t blocks = (extents.points + kBlock - 1) / kBlock, grain = grain_for(kBlock * 4 * (extents.channels + 4));
  parallel_for(extents.batch * blocks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t sample = task / blocks, first = task % blocks * kBlock;
      const Corners<T> corners(extents, &positions[sample * extents.rank * extents.points + first],
                               extents.points - first, slopes);
      for (int64_t plane = sample * extents.channels; plane < (sample + 1) * extents.channels; ++plane) {
        const T* values = &input[plane * extents.plane];
        T* totals = &out[plane * extents.points + first];
        for (int face = 0; face < 1 << extents.rank; face += 4) {
#pragma omp simd
          for (int i = 0; i < corners.count; ++i) {
            T total = face ? totals[i] : 0;
            RL_UNROLL
            for (int step = 0; step < 4; ++step) {
              const int corner = face + step;
              const int32_t offset = corners.offsets[corner][i];
              const T value = values[std::max(offset, 0)];
              total += corners.weights[corner][i] * (offset < 0 ? 0 : value);
            }
            totals[i] = total;
          }
        }
      }
    }
  });
}
RL_KERNEL(read_between, Floats);

// Each thread owns whole planes, so the order of the additions is fixed.
template <class T>
void spread_between(Dense<T> out, Dense<const T> samples, Dense<const T> positions, int64_t slopes) {
  const Extents extents(out, samples, positions);
  const int64_t grain = grain_for(extents.points * 4 + extents.plane);
  parallel_for(extents.batch * extents.channels, grain, [&](int64_t begin, int64_t end) {
    std::fill_n(&out[begin * extents.plane], (end - begin) * extents.plane, 0);
    for (int64_t sample = begin / extents.channels; sample * extents.channels < end; ++sample) {
      const int64_t from = std::max(begin, sample * extents.channels),
                    to = std::min(end, (sample + 1) * extents.channels);
      for (int64_t first = 0; first < extents.points; first += kBlock) {
        const Corners<T> corners(extents, &positions[sample * extents.rank * extents.points + first],
                                 extents.points - first, slopes);
        for (int64_t plane = from; plane < to; ++plane) {
          T* totals = &out[plane * extents.plane];
          const T* values = &samples[plane * extents.points + first];
          for (int corner = 0; corner < 1 << extents.rank; ++corner)
            for (int i = 0; i < corners.count; ++i)
              if (const int32_t offset = corners.offsets[corner][i]; offset >= 0)
                totals[offset] += corners.weights[corner][i] * values[i];
        }
      }
    }
  });
}
RL_KERNEL(spread_between, Floats);

}  // namespace
}  // namespace rushlight::cpu
