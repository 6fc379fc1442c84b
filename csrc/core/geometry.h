// Sizes, strides and an offset, and the arithmetic on them.
#pragma once

#include "core/backend.h"
#include "core/tags.h"

namespace rushlight {

struct Geometry {
  int ndim() const { return sizes.size(); }

  Dims sizes, strides;  // strides and offset count elements, and are never negative
  int64_t offset = 0;
};

// The gate for sizes: refuses a negative one, too many, and a product that overflows.
int64_t checked_numel(Ints sizes);

// The gate for strides: the bytes of storage that a geometry needs.
int64_t bytes_needed(const Geometry& geometry, int item_size);

Dims contiguous_strides(Ints sizes);
Dims strides_in_format(Ints sizes, MemoryFormat* format);
bool is_contiguous(const Geometry& geometry);
bool is_contiguous(const Geometry& geometry, MemoryFormat* format);

// Whether the strides are ordered as channels-last ones, with or without gaps.
bool suggests_channels_last(const Geometry& geometry);

// Whether the elements fill one run of memory, in any order of dimensions.
bool is_dense(const Geometry& geometry);

// False only if every element certainly has an address of its own.
bool may_overlap_itself(const Geometry& geometry);

// Dense strides that order the dimensions as the operands do, with earlier operands deciding first.
Dims strides_following(Ints sizes, std::span<const Geometry* const> operands);

// Widens `shape` so that `other` broadcasts to it.
void broadcast_with(Dims& shape, Ints other);
bool broadcasts_to(Ints from, Ints to);

// The strides that show `geometry` under a shape to which it broadcasts.
Dims broadcast_strides(const Geometry& geometry, Ints shape);

// Counts `dim` from the front. A tensor with no dimensions counts as having one.
inline int wrap_dim(int64_t dim, int64_t ndim) {
  const int64_t count = ndim ? ndim : 1;
  require<ErrorKind::Index>(dim >= -count && dim < count, "dimension out of range: expected one in [", -count, ", ",
                            count - 1, "], got ", dim);
  return dim < 0 ? dim + count : dim;
}

// The dimensions as bits. One that is named twice is refused.
uint64_t dim_mask(Ints dims, int ndim);

}  // namespace rushlight
