// Type promotion, and Python numbers as elements.
#pragma once

#include "core/tags.h"

namespace rushlight {

DType* promote_types(DType* a, DType* b);
DType* real_dtype(DType* dtype);
DType* complex_dtype(DType* dtype);
inline bool can_cast(DType* from, DType* to) { return from->category <= to->category; }

// The dtype that a Python number has when nothing else decides.
DType* dtype_of_number(PyObject* number);

// Operands rank: tensors with dimensions, then those without, then Python numbers. One of a lower rank counts only if
// it is of a higher category.
class Promotion {
 public:
  enum Rank { kDimensioned, kZeroDim, kNumber };

  void add(DType* dtype, Rank rank) {
    DType*& joined = by_rank_[rank];
    joined = !joined || joined == dtype ? dtype : promote_types(joined, dtype);
  }
  DType* result() const { return outrank(by_rank_[kDimensioned], outrank(by_rank_[kZeroDim], by_rank_[kNumber])); }

 private:
  static DType* outrank(DType* higher, DType* lower) {
    if (!higher || !lower) return higher ? higher : lower;
    if (lower->category <= higher->category) return higher;
    return higher->category == Category::Float ? complex_dtype(higher) : lower;
  }

  DType* by_rank_[3] = {};
};

// `number` is None or exactly a bool, int, float or complex. An int beyond 64 bits comes back as a float.
Scalar to_scalar(PyObject* number);

bool holds(DType* dtype, const Scalar& value);

// As `to_scalar`, but refuses a number that `dtype` cannot hold.
Scalar to_scalar_within(PyObject* number, DType* dtype);

void store_scalar(void* address, ScalarType type, const Scalar& value);
Ref load_number(const void* address, ScalarType type);

}  // namespace rushlight
