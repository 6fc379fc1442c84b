// The one iterator: broadcasting, ordering and merging of dimensions, tiling, conversion and threading.
#pragma once

#include "core/backend.h"

namespace rushlight::cpu {

// Operands that are not contiguous, aligned and of the loop's type pass through buffers of this size, which stay in L1.
constexpr int64_t kBufferBytes = 4096;

// A loop nest over operands that broadcast to one shape. It has no dimension of size 1, the rest are ordered from the
// innermost out by the first operand's strides, and neighbours that every operand steps through evenly are merged.
struct Nest {
  explicit Nest(std::span<const Operand> operands);

  int ndim = 0, operand_count;
  bool empty = false;
  int64_t sizes[kMaxDims + 2];
  int64_t strides[kMaxDims + 2][kMaxLoopOperands];  // in bytes
};

// A matrix of elements in memory, with strides in bytes.
struct Block {
  Block at(int64_t column, int64_t row) const {
    return {data + column * column_stride + row * row_stride, column_stride, row_stride};
  }

  char* data;
  int64_t column_stride, row_stride;
};

using Converter = void (*)(Block to, Block from, int64_t columns, int64_t rows);
Converter converter(ScalarType to, ScalarType from);
Converter mover(int item_size);

// Whether a loop over `type` can use the operand's memory, if its stride allows.
inline bool is_usable_as(const Operand& operand, ScalarType type) {
  return operand.type == type && !(reinterpret_cast<uintptr_t>(operand.data) & (std::min(operand.item_size, 8) - 1));
}

void run_pointwise(const PointwiseBody& body, std::span<const Operand> operands, const Scalar* parameters);
void run_copy(const Operand& to, const Operand& from);
void run_reduction(const ReductionBody& body, const Operand& out, const Operand& input);

}  // namespace rushlight::cpu
