#include "core/geometry.h"

#include <algorithm>
#include <numeric>

namespace rushlight {
namespace {

// An order lists dimensions from the innermost outwards.
Dims row_major_order(int ndim) {
  Dims order;
  while (ndim) order.push_back(--ndim);
  return order;
}

Dims order_of(MemoryFormat* format, int ndim) {
  Dims order = row_major_order(ndim);
  if (format != contiguous_format) {
    order.erase(ndim - 2);
    order.insert(0, 1);
  }
  return order;
}

int rank_of(MemoryFormat* format) { return format == channels_last ? 4 : 5; }

Dims strides_in_order(Ints sizes, const Dims& order) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (int64_t dim : order) {
    strides[dim] = step;
    step *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

bool is_packed(const Geometry& geometry, const Dims& order) {
  int64_t step = 1;
  for (int64_t dim : order) {
    if (geometry.sizes[dim] != 1 && geometry.strides[dim] != step) return false;
    step *= geometry.sizes[dim];
  }
  return true;
}

Dims order_by_stride(const Geometry& geometry) {
  Dims order = row_major_order(geometry.ndim());
  std::ranges::sort(order, {}, [&](int64_t dim) { return geometry.strides[dim]; });
  return order;
}

}  // namespace

int64_t checked_numel(Ints sizes) {
  require(sizes.size() <= kMaxDims, "a tensor has at most 64 dimensions, got ", sizes.size());
  int64_t span = 1;
  bool empty = false;
  for (int64_t size : sizes) {
    require(size >= 0, "sizes cannot be negative, got ", sizes);
    require(!__builtin_mul_overflow(span, size ? size : 1, &span), "the size ", sizes, " overflows 64 bits");
    empty |= !size;
  }
  return empty ? 0 : span;
}

int64_t bytes_needed(const Geometry& geometry, int item_size) {
  const auto& [sizes, strides, offset] = geometry;
  require(sizes.size() == strides.size(), "expected a stride for each size, got sizes ", sizes, " and strides ",
          strides);
  require(offset >= 0, "the storage offset cannot be negative, got ", offset);
  require(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }), "strides cannot be negative, got ",
          strides);
  if (!checked_numel(sizes)) return 0;
  int64_t end, reach;
  bool overflow = __builtin_add_overflow(offset, 1, &end);
  for (int dim = 0; dim < sizes.size(); ++dim)
    overflow |=
        __builtin_mul_overflow(sizes[dim] - 1, strides[dim], &reach) || __builtin_add_overflow(end, reach, &end);
  require(!overflow && !__builtin_mul_overflow(end, item_size, &end), "sizes ", sizes, " with strides ", strides,
          " and offset ", offset, " overflow 64 bits");
  return end;
}

Dims contiguous_strides(Ints sizes) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (int dim = strides.size() - 1; dim >= 0; --dim) {
    strides[dim] = step;
    step *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

Dims strides_in_format(Ints sizes, MemoryFormat* format) {
  if (format == contiguous_format) return contiguous_strides(sizes);
  require(format != preserve_format, "there is no tensor here whose format could be preserved");
  require(std::ssize(sizes) == rank_of(format), format, " needs ", rank_of(format), " dimensions, got shape ", sizes);
  return strides_in_order(sizes, order_of(format, sizes.size()));
}

bool is_contiguous(const Geometry& geometry) {
  int64_t step = 1;
  bool packed = true;
  for (int dim = geometry.ndim() - 1; dim >= 0; --dim) {
    packed &= geometry.sizes[dim] == 1 || geometry.strides[dim] == step;
    step *= geometry.sizes[dim];
  }
  return packed || !step;
}

bool is_contiguous(const Geometry& geometry, MemoryFormat* format) {
  if (format == contiguous_format || format == preserve_format) return is_contiguous(geometry);
  return geometry.ndim() == rank_of(format) && is_packed(geometry, order_of(format, geometry.ndim()));
}

bool suggests_channels_last(const Geometry& geometry) {
  const int ndim = geometry.ndim();
  if ((ndim != 4 && ndim != 5) || !geometry.strides[1]) return false;
  int64_t least = 0;
  for (int64_t dim : order_of(channels_last, ndim)) {
    // With every size but the batch's equal to 1, either format fits, and the contiguous one wins.
    if (!geometry.sizes[dim] || geometry.strides[dim] < least || (dim == 0 && least == geometry.strides[1]))
      return false;
    least = geometry.strides[dim] * geometry.sizes[dim];
  }
  return true;
}

bool is_dense(const Geometry& geometry) {
  return is_contiguous(geometry) || is_packed(geometry, order_by_stride(geometry));
}

bool may_overlap_itself(const Geometry& geometry) {
  if (is_contiguous(geometry)) return false;
  int64_t reach = 0;
  for (int64_t dim : order_by_stride(geometry)) {
    if (geometry.sizes[dim] > 1 && geometry.strides[dim] <= reach) return true;
    reach += (geometry.sizes[dim] - 1) * geometry.strides[dim];
  }
  return false;
}

Dims strides_following(Ints sizes, std::span<const Geometry* const> operands) {
  SmallVector<Dims, 4> all_strides;
  for (const Geometry* operand : operands) all_strides.push_back(broadcast_strides(*operand, sizes));
  // Positive if `a` lies outside `b`, negative if inside, and zero if no operand says.
  const auto compare = [&](int64_t a, int64_t b) {
    for (const Dims& strides : all_strides) {
      if (!strides[a] || !strides[b]) continue;
      if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
      if (sizes[a] > sizes[b]) return 1;
    }
    return 0;
  };
  Dims order = row_major_order(sizes.size());
  for (int next = 1; next < order.size(); ++next) {
    for (int moving = next, other = next - 1; other >= 0; --other) {
      const int verdict = compare(order[other], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  return strides_in_order(sizes, order);
}

void broadcast_with(Dims& shape, Ints other) {
  const int count = other.size();
  for (int back = 1; back <= std::min(count, shape.size()); ++back) {
    const int64_t ours = shape[shape.size() - back], theirs = other[count - back];
    require(ours == theirs || ours == 1 || theirs == 1, "the shapes ", shape, " and ", other,
            " do not broadcast: the size ", ours, " must match the size ", theirs, ", or one of them be 1");
  }
  while (shape.size() < count) shape.insert(0, 1);
  for (int back = 1; back <= count; ++back)
    if (other[count - back] != 1) shape[shape.size() - back] = other[count - back];
}

bool broadcasts_to(Ints from, Ints to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](int64_t a, int64_t b) { return a == b || a == 1; });
}

Dims broadcast_strides(const Geometry& geometry, Ints shape) {
  Dims strides(shape.size());
  const int lead = strides.size() - geometry.ndim();
  for (int dim = 0; dim < geometry.ndim(); ++dim)
    if (geometry.sizes[dim] == shape[lead + dim]) strides[lead + dim] = geometry.strides[dim];
  return strides;
}

uint64_t dim_mask(Ints dims, int ndim) {
  uint64_t mask = 0;
  for (int64_t dim : dims) {
    const uint64_t bit = uint64_t(1) << wrap_dim(dim, ndim);
    require(!(mask & bit), "a dimension may be named only once, got ", dims);
    mask |= bit;
  }
  return mask;
}

}  // namespace rushlight
