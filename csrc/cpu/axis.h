// A contiguous tensor seen as lines along one of its dimensions.
#pragma once

#include <algorithm>

#include "core/backend.h"

namespace rushlight::cpu {

// The shape [outer, length, inner]. A tensor with no dimensions is one line of one element.
struct Axis {
  Axis(const Operand& tensor, int64_t dim) {
    require(0 <= dim && dim < std::max(tensor.ndim, 1), "dimension ", dim, " is not one of ", tensor.shape());
    bool contiguous = true;
    for (int at = tensor.ndim - 1; at >= 0; --at) {
      contiguous &= tensor.sizes[at] == 1 || tensor.strides[at] == outer * length * inner;
      (at > dim ? inner : at == dim ? length : outer) *= tensor.sizes[at];
    }
    require(contiguous || tensor.numel() == 0, "the kernel needs contiguous operands");
  }

  int64_t lines() const { return outer * inner; }
  // The offset of a line's first element. The others follow `inner` apart.
  int64_t start(int64_t line) const {
    return inner == 1 ? line * length : line / inner * length * inner + line % inner;
  }

  int64_t outer = 1, length = 1, inner = 1;
};

}  // namespace rushlight::cpu
