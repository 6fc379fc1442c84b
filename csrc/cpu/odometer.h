// Counting through a shape, with an offset for each of several operands.
#pragma once

#include <array>

#include "core/small_vector.h"

namespace rushlight::cpu {

// Visits positions in row-major order from the `start`th on. Offsets are in the units of the strides.
template <int kOperands>
class Odometer {
 public:
  Odometer(Ints sizes, std::array<const int64_t*, kOperands> strides, int64_t start = 0)
      : sizes_(sizes), strides_(strides), position_(sizes.size()) {
    for (int dim = position_.size() - 1; dim >= 0 && start; --dim) {
      move(dim, start % sizes[dim]);
      start /= sizes[dim];
    }
  }

  int64_t operator[](int operand) const { return offsets_[operand]; }
  int64_t position(int dim) const { return position_[dim]; }

  void advance() {
    for (int dim = position_.size() - 1; dim >= 0; --dim) {
      if (position_[dim] + 1 < sizes_[dim]) return move(dim, 1);
      move(dim, -position_[dim]);
    }
  }

 private:
  void move(int dim, int64_t steps) {
    position_[dim] += steps;
    for (int i = 0; i < kOperands; ++i) offsets_[i] += steps * strides_[i][dim];
  }

  Ints sizes_;
  std::array<const int64_t*, kOperands> strides_;
  Dims position_;
  std::array<int64_t, kOperands> offsets_{};
};

}  // namespace rushlight::cpu
