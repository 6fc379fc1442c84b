// The steps of basic indexing, which `select` and `slice` share with subscripts.
#pragma once

#include "core/geometry.h"

namespace rushlight {

void select_in(Geometry& geometry, int dim, int64_t index);

// Bounds are clamped, as Python clamps them.
void slice_in(Geometry& geometry, int dim, int64_t start, int64_t stop, int64_t step);
void unsqueeze_in(Geometry& geometry, int dim);

// An integer, or the nearest one that has 64 bits.
int64_t saturated(PyObject* integer);

}  // namespace rushlight
