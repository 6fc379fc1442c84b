// Moving the patches of images to and from the columns of a matrix, a block of columns at a time.
//
// A vector of neighbouring columns draws on a few short runs of the image. Which ones, and the shuffle that puts their
// elements in their lanes, is worked out once for a block and replayed for every channel. So strides, dilation, padding
// and the ends of rows and images all cost nothing in the inner loop. Within a long row a gather needs no such record.
#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "cpu/gemm.h"
#include "cpu/iterator.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {

// A kernel's walk over a grid of positions in an image, in three dimensions; fewer have ones in front.
struct Walk {
  using Triple = std::array<int64_t, 3>;

  Walk(Ints images, Ints weights, Ints maps, Ints stride, Ints padding, Ints dilation);

  int64_t pixels() const { return product(image); }
  int64_t positions() const { return product(grid); }
  int64_t taps() const { return product(kernel); }

  Triple image, grid, kernel, stride, padding, dilation;
  int64_t image_pitch;  // from one image of the batch to the next
};

// Into how many shares to cut the features, so that every thread has work. Each share gathers the same patches again.
inline int64_t shares_for(int64_t blocks) {
  const int64_t threads = thread_count();
  return blocks >= 4 * threads ? 1 : threads / std::gcd(blocks, threads);
}

// Rows of a contiguous tensor, `pitch` elements apart from `offset` on.
inline gemm::Matrix rows_of(const Operand& tensor, int64_t offset, int64_t pitch) {
  return {tensor.data + offset * tensor.item_size, tensor.type, pitch, 1};
}

// The same rows, where their elements are of type T.
template <class T>
gemm::Rows<T> in_place(const gemm::Matrix& rows) {
  return {const_cast<T*>(rows.items<T>()), rows.row_stride};
}

// Writes finished sums into such rows, rounding them if those are of half precision.
template <class T>
void deliver(const gemm::Matrix& to, gemm::Rows<T> sums, int64_t rows, int64_t columns) {
  if (to.type == scalar_type_of<T>()) return gemm::copy(in_place<T>(to), sums, rows, columns);
  converter(to.type, ScalarType::Float32)({const_cast<char*>(to.data), 2, 2 * to.row_stride},
                                          {reinterpret_cast<char*>(sums.data), 4, 4 * sums.pitch}, columns, rows);
}

// The matrix has a row for each channel and tap, and is laid out as gemm::Panels with this `pitch` and `spacing`.
template <class T>
class Patches {
 public:
  enum Direction { kGather, kScatter };

  Patches(const Walk& walk, Direction direction, int64_t pitch, int64_t spacing = gemm::kPanel<T>);

  // Prepares for `columns` columns from a position in the first image on. They may run on into later images.
  void aim(int64_t position, int64_t columns);
  // Fills whole vectors of the matrix, with zeros for padding, widening halves. `images` has a row for each channel.
  void gather(T* matrix, const gemm::Matrix& images, int64_t channels) const;
  // Adds each element of the matrix to its pixel.
  void scatter(T* images, const T* matrix, int64_t channels) const;

 private:
  struct Run {
    simd::Indices<T> shuffle() const {
#if defined(__AVX2__) && !defined(__AVX512F__)
      if constexpr (sizeof(T) == 4) return (simd::Indices<T>)_mm256_cvtepu8_epi32(_mm_loadu_si64(sources));
#endif
      simd::Indices<T> wide;
      for (int lane = 0; lane < simd::kLanes<T>; ++lane) wide[lane] = sources[lane];
      return wide;
    }

    uint8_t sources[simd::kLanes<T>];  // a lane keeps its own value, or counts on into the run
    int64_t in_image, in_matrix;
    int length;
    bool starts_vector;
  };

  // A vector of columns in one row of the image, one or two elements apart, and clear of the padding for every tap.
  struct Stretch {
    int64_t in_image, in_matrix;
  };

  // How many elements a run spans. Where a shuffle takes two steps anyway, a strided gather reads two vectors at once.
  int64_t reach() const {
    const bool twice = simd::kBytes == 32 && direction_ == kGather && walk_.stride[2] > 1;
    return (twice && walk_.pixels() >= 2 * simd::kLanes<T> ? 2 : 1) * simd::kLanes<T>;
  }
  void add_runs(int64_t column);
  template <int channels, class Stored>
  void gather_together(T* matrix, const Stored* images) const;
  template <int stride, class Stored>
  void gather_stretches(T* matrix, const Stored* images, int64_t channels) const;

  const Walk& walk_;
  Direction direction_;
  int64_t pitch_, spacing_;
  int64_t position_ = 0, columns_ = 0;
  std::vector<Run> runs_;
  std::vector<Stretch> stretches_;
  std::vector<int64_t> shifts_;  // of each tap from the first, in the image
};

}  // namespace rushlight::cpu
