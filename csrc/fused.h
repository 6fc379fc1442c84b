// What the kernels of `compile` are written in terms of. `rushlight/compiler/cpu.py` writes them and packs `Arguments`.
//
// A kernel's loops are cut into blocks of rows and columns, and the columns are what it vectorises. The blocks that
// differ only in their folded positions make a task, or a few parts of one.
#pragma once

#define RL_REAL_ONLY
#include "cpu/maths.h"

#define RL_FUSED_KERNEL(Type) \
  extern "C" __attribute__((visibility("default"))) void kernel(const Type& arguments, int64_t begin, int64_t end)

namespace rushlight::cpu::fused {

constexpr int kBlockItems = 8192, kMostKept = 1024, kMostAxes = 64, kTotalBytes = 8;

// An item as it lies in memory. The compiler vectorises integers more readily than structs that hold one.
template <class Item>
using Bits = std::conditional_t<is_half<Item>, uint16_t, std::conditional_t<std::is_same_v<Item, Bool>, uint8_t, Item>>;

// A number as a tensor of `Item` would hold it, in the type that formulas compute with.
template <class Item>
RL_INLINE auto as(auto x) {
  if constexpr (std::is_same_v<Item, Bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<Item>) {
    return int64_t(convert<Item>(x));
  } else if constexpr (std::is_same_v<Item, BFloat16>) {
    // With masks, because the compiler would follow a test for NaN through all that comes after it.
    const uint32_t all = std::bit_cast<uint32_t>(float(x)), nan = -uint32_t(x != x);
    return std::bit_cast<float>(((all + 0x7fff + (all >> 16 & 1)) & 0xffff0000 & ~nan) | (nan & 0x7fc00000));
  } else if constexpr (std::is_same_v<Item, Float16>) {
    // Adding a number whose last place is a half's does the rounding, and scaling up overflows where a half would.
    const int32_t exponent = std::bit_cast<int32_t>(float(x)) & 0x7f800000;
    const int32_t above = exponent < 113 << 23 ? 113 << 23 : exponent, within = above < 143 << 23 ? above : 143 << 23;
    const float rounder = std::bit_cast<float>(within + (13 << 23) + (1 << 22));
    return maths::copysign((float(x) + rounder - rounder) * 0x1p112f * 0x1p-112f, float(x));
  } else {
    return Item(x);
  }
}

template <class Item>
RL_INLINE auto widened(Bits<Item> bits) {
  if constexpr (is_half<Item>)
    return float(std::bit_cast<Item>(bits));
  else
    return as<Item>(bits);
}

template <class Item>
RL_INLINE Bits<Item> narrowed(auto x) {
  if constexpr (is_half<Item>)
    return Item(float(x)).bits;
  else
    return Bits<Item>(as<Item>(x));
}

union Number {
  int64_t integer;
  double real;
};

// The eager loops of a reduction, as `ReductionBody` has them.
struct Fold {
  using Block = void (*)(char* totals, const char* input, int64_t pitch, int64_t rows, int64_t count);
  void (*start)(char* totals, int64_t count);
  Block fold_rows, fold_columns;
  void (*merge)(char* totals, const char* others, int64_t count);
  void (*finish)(char* results, const char* totals, int64_t count, int64_t folded);
};

// One of the iterator's routines, which moves a matrix and may convert it. Its strides are in bytes.
struct Matrix {
  void* data;
  int64_t column_stride, row_stride;
};
using Converter = void (*)(Matrix to, Matrix from, int64_t columns, int64_t rows);

// Every field is 8 bytes wide. Axis 0 runs along a block's columns, and axis 1 along its rows.
template <int kOperands, int kNumbers, int kFolds>
struct Arguments {
  char* data[kOperands];
  Number numbers[kNumbers];
  char* partials;     // the totals of each part, where tasks have several
  int64_t gathering;  // set in the second pass over such tasks, which merges those
  int64_t blocks;     // in a task
  int64_t parts;      // of a task
  int64_t folded;     // the number of elements behind each total
  int64_t kept_axis;  // of the first two, the one that has a total for each position, or else -1
  int64_t rank;
  Fold folds[kFolds];
  Converter converters[kOperands];
  struct Axis {
    int64_t size, tile, tiles;
    int64_t period;              // in the numbering of blocks
    int64_t strides[kOperands];  // in items
  } axes[kMostAxes];
};

template <class Arguments>
struct Block {
  RL_INLINE Block(const Arguments& arguments, int64_t number) : arguments(arguments) {
    int64_t extents[2] = {};
    for (int dim = 0; dim < arguments.rank; ++dim) {
      const auto& axis = arguments.axes[dim];
      const int64_t start = axis.tiles == 1 ? 0 : number / axis.period % axis.tiles * axis.tile;
      if (dim < 2) extents[dim] = maths::minimum(axis.tile, axis.size - start);
      for (int operand = 0; start && operand < kOperands; ++operand) offsets[operand] += start * axis.strides[operand];
    }
    columns = extents[0];
    rows = extents[1];
  }

  template <class Item>
  RL_INLINE Bits<Item>* row(int operand, int64_t r) const {
    return reinterpret_cast<Bits<Item>*>(arguments.data[operand]) + offsets[operand] + r * stride(operand, 1);
  }
  RL_INLINE int64_t stride(int operand, int axis) const { return arguments.axes[axis].strides[operand]; }

  static constexpr int kOperands = std::extent_v<decltype(Arguments::data)>;
  const Arguments& arguments;
  int64_t columns, rows;
  int64_t offsets[kOperands] = {};
};

// A block of an operand, as contiguous rows of `T`. Transposing, and converting float16, are quicker done apart.
template <class T, class Item>
struct Staged {
  void load(const auto& block, int operand) {
    block.arguments.converters[operand](here(block), there(block, operand), block.columns, block.rows);
  }
  void store(const auto& block, int operand) {
    block.arguments.converters[operand](there(block, operand), here(block), block.columns, block.rows);
  }

  Matrix here(const auto& block) { return {items, sizeof(T), block.columns * int64_t(sizeof(T))}; }
  Matrix there(const auto& block, int operand) {
    constexpr int64_t kSize = sizeof(Item);
    return {block.template row<Item>(operand, 0), block.stride(operand, 0) * kSize, block.stride(operand, 1) * kSize};
  }

  alignas(64) Bits<T> items[kBlockItems];
};

// One part of a task or, in the second pass, all of it.
template <class Arguments>
struct Task {
  RL_INLINE Task(const Arguments& arguments, int64_t position)
      : number(arguments.gathering ? position : position / arguments.parts),
        part(arguments.gathering ? 0 : position % arguments.parts),
        first(number * arguments.blocks + part * arguments.blocks / arguments.parts),
        last(arguments.gathering ? first : number * arguments.blocks + (part + 1) * arguments.blocks / arguments.parts),
        corner(arguments, first),
        kept(arguments.kept_axis < 0 ? 1
             : arguments.kept_axis   ? corner.rows
                                     : corner.columns) {}

  int64_t number, part;
  int64_t first, last;  // its blocks
  Block<Arguments> corner;
  int64_t kept;  // the number of its totals
};

// A task's totals for one reduction, whose own loops do the folding.
template <class Input, class Result, class Arguments>
class Totals {
 public:
  Totals(const Task<Arguments>& task, int index)
      : task_(task), arguments_(task.corner.arguments), body_(arguments_.folds[index]), index_(index) {
    body_.start(totals_, task.kept);
  }

  void fold(const Block<Arguments>& block) {
    const char* bytes = reinterpret_cast<const char*>(items);
    const int64_t pitch = block.columns * sizeof(*items);
    if (arguments_.kept_axis < 0) return body_.fold_rows(totals_, bytes, 0, 1, block.rows * block.columns);
    (arguments_.kept_axis ? body_.fold_rows : body_.fold_columns)(totals_, bytes, pitch, block.rows, block.columns);
  }

  // Whether `results` are ready. They are not in the first pass over a task of several parts.
  bool finish() {
    if (arguments_.gathering) {
      for (int64_t part = 0; part < arguments_.parts; ++part) body_.merge(totals_, partial(part), task_.kept);
    } else if (arguments_.parts > 1) {
      std::memcpy(partial(task_.part), totals_, task_.kept * kTotalBytes);
      return false;
    }
    body_.finish(reinterpret_cast<char*>(results), totals_, task_.kept, arguments_.folded);
    return true;
  }

  alignas(64) Stored<Input> items[kBlockItems];
  alignas(64) Stored<Result> results[kMostKept];

 private:
  char* partial(int64_t part) const {
    const int64_t folds = std::extent_v<decltype(Arguments::folds)>;
    return arguments_.partials + ((task_.number * arguments_.parts + part) * folds + index_) * sizeof(totals_);
  }

  const Task<Arguments>& task_;
  const Arguments& arguments_;
  const Fold& body_;
  int index_;
  alignas(64) char totals_[kMostKept * kTotalBytes];
};

// A byte to store for each column. The compiler takes as many columns at once as fill a vector with the narrowest items
// in a loop, so this has it interleave four vectors of floats, which hides the latency of a long chain of roundings.
struct Interleaver {
  ~Interleaver() { asm volatile("" : : "r"(bytes) : "memory"); }

  alignas(64) uint8_t bytes[kBlockItems];
};

// Room for a costly value of every element of a task, from the pass that computes it to a later one.
template <class T>
struct Carried {
  explicit Carried(int64_t count) : items(count <= kNear ? near : new Stored<T>[count]) {}
  ~Carried() {
    if (items != near) delete[] items;
  }

  static constexpr int kNear = kBlockItems;
  alignas(64) Stored<T> near[kNear];
  Stored<T>* const items;
};

}  // namespace rushlight::cpu::fused
