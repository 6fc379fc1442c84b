// Gather and scatter, under every indexing operator.
//
// Both pair each of some `items` with one slot of a `table`: the slot at the item's own position, except along `dim`,
// where `index` says. Either `index` has the shape of `items`, and so chooses element by element, or its dimensions
// stand in `items` where `dim` stands in `table`, and it chooses whole slices.
#include <functional>

#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

enum Part { kTable, kItems, kIndex, kParts };
using Index = Strided<const int64_t>;
using Steps = std::array<int64_t, kParts>;  // in bytes

struct Axis {
  int64_t size;
  Steps steps;
};

struct Bounds {
  // Every use is checked, because another thread may be writing to the index.
  int64_t offset(int64_t position) const {
    if (static_cast<uint64_t>(position) < static_cast<uint64_t>(size)) [[likely]]
      return position * step;
    if (position >= 0 || position < -wrap)
      fail<ErrorKind::Index>("index ", +position, " is out of range for a dimension of size ", +size);
    return (position + size) * step;
  }

  int64_t size, step, wrap;
};

// The two innermost axes of the pairing.
struct Plane {
  std::array<char*, kParts> data;
  Axis rows, columns;
  Bounds bounds;
};

struct Pairing {
  std::array<char*, kParts> data;
  SmallVector<Axis, 6> axes;  // at least two
  Bounds bounds;
};

Pairing pair_up(const Operand& table, const Operand& items, const Index& index, int64_t dim, bool from_end) {
  const int spread = items.ndim - table.ndim + 1, first = index.ndim == spread ? dim : 0;
  require(0 <= dim && dim < table.ndim && table.type == items.type && spread >= 0 &&
              (index.ndim == spread || index.ndim == items.ndim),
          "the index does not fit its operands");
  const Bounds bounds{table.sizes[dim], table.strides[dim] * table.item_size, from_end ? table.sizes[dim] : 0};
  Pairing pairing{{table.data, items.data, index.data}, {}, bounds};
  for (int d = 0; d < items.ndim; ++d) {
    const bool chosen = dim <= d && d < dim + spread, indexed = first <= d && d < first + index.ndim;
    const int in_table = d < dim ? d : d - spread + 1;
    const int64_t size = items.sizes[d];
    require((chosen || size <= table.sizes[in_table]) && (!indexed || size == index.sizes[d - first]),
            "an index of shape ", index.shape(), " does not fit shapes ", table.shape(), " and ", items.shape());
    if (size == 1) continue;
    const Steps steps{chosen ? 0 : table.strides[in_table] * table.item_size, items.strides[d] * items.item_size,
                      indexed ? index.strides[d - first] * index.item_size : 0};
    const Steps whole{steps[kTable] * size, steps[kItems] * size, steps[kIndex] * size};
    if (!pairing.axes.empty() && pairing.axes.back().steps == whole)
      pairing.axes.back() = {pairing.axes.back().size * size, steps};
    else
      pairing.axes.push_back({size, steps});
  }
  while (pairing.axes.size() < 2) pairing.axes.insert(0, {1, {}});
  return pairing;
}

using Body = void (*)(Plane);

void visit_planes(Body body, const Pairing& pairing, std::array<char*, kParts> data, int depth = 0) {
  const Axis& axis = pairing.axes[depth];
  if (depth + 2 == pairing.axes.size()) return body({data, axis, pairing.axes.back(), pairing.bounds});
  for (int64_t i = 0; i < axis.size; ++i) {
    visit_planes(body, pairing, data, depth + 1);
    for (int part = 0; part < kParts; ++part) data[part] += axis.steps[part];
  }
}

// Threads share out one axis. When they write to the table it is an axis along which the slots differ, so each slot
// has one writer and meets its items in order.
void visit(Body body, const Pairing& pairing, bool writes_table) {
  int split = -1;
  int64_t total = 1, longest = 1;
  for (int d = 0; d < pairing.axes.size(); ++d) {
    const Axis& axis = pairing.axes[d];
    total *= axis.size;
    if (longest < std::min<int64_t>(axis.size, 64) && (axis.steps[kTable] || !writes_table)) {
      split = d;
      longest = axis.size;
    }
  }
  if (split < 0) return visit_planes(body, pairing, pairing.data);
  const bool innermost = split + 1 == pairing.axes.size();
  const int64_t shortest = innermost ? std::max<int64_t>(32, longest / thread_count()) : 1;
  parallel_for(longest, std::max(shortest, grain_for(total / longest)), [&](int64_t begin, int64_t end) {
    Pairing share = pairing;
    share.axes[split].size = end - begin;
    for (int part = 0; part < kParts; ++part) share.data[part] += begin * share.axes[split].steps[part];
    visit_planes(body, share, share.data);
  });
}

enum class Action { kReplace, kAdd, kMultiply, kMaximum, kMinimum, kTake };

template <class T, Action action>
inline void act(char* slot, char* item, int64_t count = 1) {
  if constexpr (action == Action::kTake) {
    std::memmove(item, slot, count * sizeof(T));
  } else if constexpr (action == Action::kReplace) {
    std::memmove(slot, item, count * sizeof(T));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const T old = load<T>(slot + i * sizeof(T)), value = load<T>(item + i * sizeof(T));
      if constexpr (action == Action::kAdd) {
        store<T>(slot + i * sizeof(T), old + value);
      } else if constexpr (action == Action::kMultiply) {
        store<T>(slot + i * sizeof(T), std::multiplies()(old, value));
      } else {
        // Through a mask, because a branch would be mispredicted half the time.
        using Bits = std::conditional_t<std::is_floating_point_v<T>, simd::Index<T>,
                                        std::conditional_t<sizeof(T) == 1, uint8_t, T>>;
        const bool wins = (action == Action::kMaximum ? value > old : value < old) | (value != value);
        const Bits kept = std::bit_cast<Bits>(old), change = kept ^ std::bit_cast<Bits>(value);
        store<Bits>(slot + i * sizeof(T), kept ^ (change & -Bits(wins)));
      }
    }
  }
}

template <class T, Action action>
void act_on_plane(Plane plane) {
  const Bounds bounds = plane.bounds;
  const Axis rows = plane.rows;
  const int64_t count = plane.columns.size;
  const auto [slot_step, item_step, index_step] = plane.columns.steps;
  for (int64_t row = 0; row < rows.size; ++row) {
    char* slots = plane.data[kTable] + row * rows.steps[kTable];
    char* items = plane.data[kItems] + row * rows.steps[kItems];
    const char* index = plane.data[kIndex] + row * rows.steps[kIndex];
    if (index_step == 0 && slot_step == sizeof(T) && item_step == sizeof(T)) {
      act<T, action>(slots + bounds.offset(load<int64_t>(index)), items, count);
    } else if (index_step == 0) {
      slots += bounds.offset(load<int64_t>(index));
      for (int64_t i = 0; i < count; ++i) act<T, action>(slots + i * slot_step, items + i * item_step);
    } else {
      // Along a contiguous row of the table, the loop needs no multiplication.
      int64_t i = 0;
      if (slot_step == 0 && bounds.step == sizeof(T) && index_step == sizeof(int64_t)) {
#pragma GCC unroll 4
        for (char* item = items; i < count; ++i, item += item_step) {
          const uint64_t position = load<int64_t>(index + i * sizeof(int64_t));
          if (position >= static_cast<uint64_t>(bounds.size)) [[unlikely]]
            break;
          act<T, action>(slots + position * sizeof(T), item);
        }
      }
      for (; i < count; ++i)
        act<T, action>(slots + i * slot_step + bounds.offset(load<int64_t>(index + i * index_step)),
                       items + i * item_step);
    }
  }
}

void check_plane(Plane plane) {
  for (int64_t row = 0; row < plane.rows.size; ++row) {
    const auto* index = reinterpret_cast<const int64_t*>(plane.data[kIndex] + row * plane.rows.steps[kIndex]);
    const int64_t step = plane.columns.steps[kIndex] / int64_t{sizeof(int64_t)}, count = plane.columns.size;
    const int64_t lowest = -plane.bounds.wrap, highest = plane.bounds.size - 1;
    int64_t suspect = step != 1;
    for (int64_t i = 0; step == 1 && i < count; ++i) suspect |= (index[i] < lowest) | (index[i] > highest);
    for (int64_t i = 0; suspect && i < count; ++i) plane.bounds.offset(index[i * step]);
  }
}

// Copying needs only the size of an element.
template <Action action>
Body copying(ScalarType type) {
  return visit_type(type, []<class T>() -> Body { return act_on_plane<std::array<char, sizeof(T)>, action>; });
}

Body combining(ScalarType type, Action action) {
  return visit_type(type, [=]<class T>() -> Body {
    if constexpr (!is_half<T>) {  // they are combined in float32
      if (action == Action::kAdd) return act_on_plane<T, Action::kAdd>;
      if (action == Action::kMultiply) return act_on_plane<T, Action::kMultiply>;
      if constexpr (!is_complex<T>) {
        if (action == Action::kMaximum) return act_on_plane<T, Action::kMaximum>;
        if (action == Action::kMinimum) return act_on_plane<T, Action::kMinimum>;
      }
    }
    fail<ErrorKind::NotImplemented>("elements of this dtype cannot be combined in that way");
  });
}

// Copies each slot to its item. With `from_end`, a negative index counts from the end.
void gather(RawOutput items, RawInput table, Index index, int64_t dim, bool from_end) {
  const Pairing pairing = pair_up(table, items, index, dim, from_end);
  if (items.numel()) visit(copying<Action::kTake>(table.type), pairing, false);
}
RL_UNTYPED_KERNEL(gather);

// Combines each item with its slot, by one of the first five actions. A bad index leaves the table untouched.
void scatter(RawOutput table, RawInput items, Index index, int64_t dim, bool from_end, int64_t mode) {
  const Pairing pairing = pair_up(table, items, index, dim, from_end);
  const auto action = static_cast<Action>(mode);
  const Body body = action == Action::kReplace ? copying<Action::kReplace>(table.type) : combining(table.type, action);
  if (!items.numel()) return;
  Pairing distinct = pairing;
  for (Axis& axis : distinct.axes) axis.size = axis.steps[kIndex] ? axis.size : 1;
  visit(check_plane, distinct, false);
  visit(body, pairing, true);
}
RL_UNTYPED_KERNEL(scatter);

}  // namespace
}  // namespace rushlight::cpu
