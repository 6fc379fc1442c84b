// A tensor's strides are never negative, but the iterator's may be: that makes a flip one copy.
#include <algorithm>

#include "cpu/iterator.h"
#include "cpu/kernel.h"

namespace rushlight::cpu {
namespace {

void flip(RawOutput out, RawInput input, Ints dims) {
  require(std::ranges::equal(out.shape(), input.shape()), "expected shape ", input.shape(), ", got ", out.shape());
  if (!input.numel()) return;
  Dims strides(Ints(input.strides, input.ndim));
  for (int dim = 0; dim < input.ndim; ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) continue;
    input.data += (input.sizes[dim] - 1) * strides[dim] * input.item_size;
    strides[dim] = -strides[dim];
  }
  input.strides = strides.data();
  run_copy(out, input);
}
RL_UNTYPED_KERNEL(flip);

}  // namespace
}  // namespace rushlight::cpu
