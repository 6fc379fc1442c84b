// What passes between the core and a compiled back end: plain structs, and no Python objects.
#pragma once

#include <vector>

#include "core/error.h"
#include "core/scalar_type.h"
#include "core/small_vector.h"

namespace rushlight {

constexpr int kMaxDims = 64;
constexpr int kMaxLoopOperands = 6;  // the output and five inputs

// A tensor as a kernel sees it. The caller pins the storage for the length of the call.
struct Operand {
  char* data;  // null for an optional tensor that was not given
  const int64_t* sizes;
  const int64_t* strides;  // in elements
  int ndim;
  int item_size;
  ScalarType type;

  explicit operator bool() const { return data != nullptr; }
  Ints shape() const { return {sizes, static_cast<size_t>(ndim)}; }
  int64_t size(int dim) const { return sizes[dim < 0 ? dim + ndim : dim]; }
  int64_t stride(int dim) const { return strides[dim < 0 ? dim + ndim : dim]; }
  int64_t numel() const { return product(shape()); }
};

// One argument of a hand-written kernel. A list of integers is an operand's shape.
union Argument {
  Operand operand;
  Scalar scalar;
};

// What a hand-written kernel asks of one argument. The core stages a tensor that is otherwise through a copy.
struct Requirement {
  enum Kind : uint8_t { kNumber, kIntegers, kRaw, kStrided, kDense };
  Kind kind;
  bool written = false;
  ScalarType type = {};  // for kStrided and kDense
};

struct FunctionBody {
  void (*call)(void (*function)(), const Argument* arguments);
  void (*function)();
  std::span<const Requirement> requirements;
};

// A formula over contiguous, aligned runs. Operand 0 is the output.
struct PointwiseBody {
  void (*loop)(char* const* operands, const Scalar* parameters, int64_t count);
  int input_count, parameter_count;
  ScalarType types[kMaxLoopOperands];
};

// A fold over blocks of `rows` contiguous runs of `count` elements, `pitch` bytes apart.
struct ReductionBody {
  using Block = void (*)(char* totals, const char* input, int64_t pitch, int64_t rows, int64_t count);
  void (*start)(char* totals, int64_t count);
  Block fold_rows;     // each run into its own total
  Block fold_columns;  // each position in a run into its own total
  void (*merge)(char* totals, const char* others, int64_t count);
  void (*finish)(char* results, const char* totals, int64_t count, int64_t folded);
  ScalarType input_type, total_type, result_type;
};

// One cell of the kernel table. Exactly one of the bodies is set.
struct Cell {
  const char* kernel;
  ScalarType type;
  FunctionBody function = {};
  const PointwiseBody* pointwise = nullptr;
  const ReductionBody* reduction = nullptr;
  bool keeps_gil = false;
};

struct Backend {
  const std::vector<Cell>* cells;
  // Inputs broadcast to the shape of operand 0.
  void (*pointwise)(const PointwiseBody& body, std::span<const Operand> operands, const Scalar* parameters);
  // `out` has the input's rank, with size 1 where a dimension is folded.
  void (*reduce)(const ReductionBody& body, const Operand& out, const Operand& input);
  void (*copy)(const Operand& to, const Operand& from);
  int (*thread_count)();
  void (*set_thread_count)(int count);
  void (*set_tiny_chunks)(bool enabled);
};

}  // namespace rushlight
