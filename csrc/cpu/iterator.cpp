#include "cpu/iterator.h"

#include <array>
#include <optional>

#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {

Nest::Nest(std::span<const Operand> operands) : operand_count(operands.size()) {
  const Operand& lead = operands[0];
  // A rule has checked this, but Python code, such as a warning's handler or a finaliser, may have run since.
  for (const Operand& operand : operands.subspan(1)) {
    bool fits = operand.ndim <= lead.ndim;
    for (int back = 1; fits && back <= operand.ndim; ++back)
      fits = operand.size(-back) == 1 || operand.size(-back) == lead.size(-back);
    require(fits, "a tensor was resized during the call");
  }
  for (int back = 1; back <= lead.ndim; ++back) {
    const int64_t size = lead.size(-back);
    empty |= !size;
    if (size == 1) continue;
    sizes[ndim] = size;
    for (int i = 0; i < operand_count; ++i) {
      const Operand& operand = operands[i];
      strides[ndim][i] =
          back <= operand.ndim && operand.size(-back) != 1 ? operand.stride(-back) * operand.item_size : 0;
    }
    const auto rank = [&](int dim) { return std::pair(strides[dim][0], sizes[dim]); };
    for (int dim = ndim++; dim > 0 && strides[dim][0] && rank(dim) < rank(dim - 1); --dim) {
      std::swap(sizes[dim], sizes[dim - 1]);
      std::swap(strides[dim], strides[dim - 1]);
    }
  }
  int last = 0;
  for (int dim = 1; dim < ndim; ++dim) {
    bool even = true;
    for (int i = 0; i < operand_count; ++i) even &= strides[dim][i] == strides[last][i] * sizes[last];
    if (even) {
      sizes[last] *= sizes[dim];
    } else if (++last != dim) {
      sizes[last] = sizes[dim];
      std::copy_n(strides[dim], operand_count, strides[last]);
    }
  }
  ndim = std::min(ndim, last + 1);
  // Two spare dimensions let any nest be read as a matrix.
  for (int dim = ndim; dim < 2; ++dim) {
    sizes[dim] = 1;
    for (int i = 0; i < operand_count; ++i) strides[dim][i] = dim ? 0 : operands[i].item_size;
  }
}

namespace {

// If an operand is contiguous along an outer dimension, as a transpose is, brings that dimension second, so that a
// square tile uses whole cache lines of every operand.
bool pair_with_transposed(Nest& nest) {
  for (int i = 1; i < nest.operand_count; ++i) {
    int best = 0;
    for (int dim = 1; dim < nest.ndim; ++dim)
      if (nest.strides[dim][i] && std::abs(nest.strides[dim][i]) < std::abs(nest.strides[best][i])) best = dim;
    if (!best) continue;
    std::swap(nest.sizes[1], nest.sizes[best]);
    std::swap(nest.strides[1], nest.strides[best]);
    return true;
  }
  return false;
}

// Whether several positions may share an address in the first operand, as overlapping windows do.
bool may_overlap(const Nest& nest) {
  int64_t reach = 0;
  for (int dim = 0; dim < nest.ndim; ++dim) {
    if (nest.strides[dim][0] <= reach) return true;
    reach += (nest.sizes[dim] - 1) * nest.strides[dim][0];
  }
  return false;
}

// Cuts the two innermost dimensions into tiles of at most `capacity` elements, or into squares for a transpose.
class Tiling {
 public:
  Tiling(Nest& nest, int64_t capacity) : columns(nest.sizes[0]), rows(nest.sizes[1]), nest_(nest) {
    if (nest.ndim > 1 && may_overlap(nest)) {
      // One element at a time, on one thread, so that each update sees the one before.
      across_ = std::exchange(columns, 1);
      down_ = std::exchange(rows, 1);
      serial_ = true;
    } else if (columns * rows > capacity || nest.ndim > 2) {
      const bool transposed = pair_with_transposed(nest);
      if (transposed) capacity = kSide * kSide;
      columns = std::min(columns, transposed ? capacity / std::min(nest.sizes[1], kSide) : capacity);
      rows = std::min(nest.sizes[1], capacity / columns);
      across_ = ceil_div(nest.sizes[0], columns);
      down_ = ceil_div(nest.sizes[1], rows);
    }
    count = across_ * down_;
    for (int dim = 2; dim < nest.ndim; ++dim) count *= nest.sizes[dim];
  }

  // Calls `visit(blocks, columns, rows)` for the tiles from `begin` to `end`, with a block for each operand.
  template <class Visitor>
  void for_each(std::span<const Operand> operands, int64_t begin, int64_t end, const Visitor& visit) const {
    Block blocks[kMaxLoopOperands];
    const int operand_count = operands.size();
    for (int i = 0; i < operand_count; ++i) blocks[i] = {operands[i].data, nest_.strides[0][i], nest_.strides[1][i]};
    if (count == 1) return visit(blocks, columns, rows);
    int64_t at[kMaxDims + 2];  // the tile's first element
    const auto step = [&](int dim) { return dim > 1 ? 1 : dim ? rows : columns; };
    const auto move = [&](int dim, int64_t distance) {
      at[dim] += distance;
      for (int i = 0; i < operand_count; ++i) blocks[i].data += distance * nest_.strides[dim][i];
    };
    std::fill_n(at, std::max(nest_.ndim, 2), 0);
    for (int64_t dim = 0, rest = begin; rest; ++dim) {
      const int64_t tiles = dim > 1 ? nest_.sizes[dim] : dim ? down_ : across_;
      move(dim, std::exchange(rest, rest / tiles) % tiles * step(dim));
    }
    for (int64_t tile = begin; tile < end;) {
      visit(blocks, std::min(columns, nest_.sizes[0] - at[0]), std::min(rows, nest_.sizes[1] - at[1]));
      if (++tile == end) return;
      int dim = 0;
      for (; at[dim] + step(dim) >= nest_.sizes[dim]; ++dim)
        if (at[dim]) move(dim, -at[dim]);
      move(dim, step(dim));
    }
  }

  // Calls `body(begin, end)` on ranges that cover the tiles.
  void share_out(const auto& body) const {
    if (serial_ || count == 1) return body(0, count);
    parallel_for(count, grain_for(columns * rows), body);
  }

  int64_t columns, rows, count;

 private:
  static constexpr int64_t kSide = 128;  // long enough for the prefetcher, and a tile still fits in L2

  const Nest& nest_;
  int64_t across_ = 1, down_ = 1;
  bool serial_ = false;
};

constexpr int64_t kPiece = 128;

// Each operand moves on by its pace, in bytes, from one piece to the next.
void loop_in_pieces(const PointwiseBody& body, std::array<char*, kMaxLoopOperands> pointers, const int* paces,
                    const Scalar* parameters, int64_t length) {
  for (; length > 0; length -= kPiece) {
    body.loop(pointers.data(), parameters, std::min(kPiece, length));
    for (int i = 0; i <= body.input_count; ++i) pointers[i] += paces[i];
  }
}

}  // namespace

void run_copy(const Operand& to, const Operand& from) {
  const Operand operands[] = {to, from};
  Nest nest(operands);
  if (nest.empty) return;
  const Converter convert = to.type == from.type ? mover(to.item_size) : converter(to.type, from.type);
  const Tiling tiling(nest, 16384);
  tiling.share_out([&](int64_t begin, int64_t end) {
    tiling.for_each(operands, begin, end, [&](const Block* blocks, int64_t columns, int64_t rows) {
      convert(blocks[0], blocks[1], columns, rows);
    });
  });
}

void run_pointwise(const PointwiseBody& body, std::span<const Operand> operands, const Scalar* parameters) {
  Nest nest(operands);
  const int count = operands.size();
  static char* const nothing[kMaxLoopOperands] = {};
  if (nest.empty) return body.loop(nothing, parameters, 0);  // it may still refuse its parameters

  // Very short rows are gathered end to end, so that one call of the loop does many of them.
  // So are longer ones if that needs only a repeated row gathered, which happens once.
  bool repeats_rows = nest.sizes[0] <= 128 && nest.sizes[0] * nest.sizes[1] >= 8192;
  for (int i = 0; i < count && repeats_rows; ++i)
    repeats_rows = !nest.strides[1][i] || nest.strides[1][i] == nest.sizes[0] * operands[i].item_size;
  const bool joins_rows = repeats_rows || (nest.sizes[0] < 8 && nest.sizes[1] > 8);
  Converter converters[kMaxLoopOperands];
  int sizes[kMaxLoopOperands], paces[kMaxLoopOperands], widest = 0;
  for (int i = 0; i < count; ++i) {
    sizes[i] = item_size(body.types[i]);
    const bool direct = is_usable_as(operands[i], body.types[i]) && nest.strides[0][i] == sizes[i] &&
                        (!joins_rows || nest.strides[1][i] == nest.sizes[0] * sizes[i]);
    converters[i] = direct ? nullptr
                    : i    ? converter(body.types[i], operands[i].type)
                           : converter(operands[0].type, body.types[0]);
    paces[i] = direct ? kPiece * sizes[i] : 0;
    if (!direct) widest = std::max(widest, sizes[i]);
  }
  // If all that needs a buffer is a number for each row, a short one serves every piece of the row.
  bool in_pieces = widest && nest.sizes[0] >= 2 * kPiece && nest.ndim > 1;
  for (int i = 0; i < count && in_pieces; ++i) in_pieces = !converters[i] || (i && !nest.strides[0][i]);
  const int64_t least = count <= kMaxLoopOperands / 2 ? 2 * kBufferBytes : kBufferBytes;  // of each buffer
  const Tiling tiling(nest, widest && !in_pieces ? least / widest : 8192);
  const auto buffered = [=](int64_t columns) { return in_pieces ? std::min(columns, kPiece) : columns; };

  tiling.share_out([&](int64_t begin, int64_t end) {
    alignas(64) char small[kMaxLoopOperands * kBufferBytes];
    const int64_t bytes = std::max(least, ceil_div(buffered(tiling.columns) * tiling.rows * widest, 64) * 64);
    std::optional<Scratch<char>> large;
    char* const room = bytes == least ? small : large.emplace(count * bytes).data();
    struct {
      const char* source = nullptr;
      int64_t columns = 0, rows = 0;
    } held[kMaxLoopOperands];  // so that a broadcast operand is gathered once
    tiling.for_each(operands, begin, end, [&](const Block* blocks, int64_t columns, int64_t rows) {
      char* pointers[kMaxLoopOperands] = {};
      int64_t pitches[kMaxLoopOperands];
      bool one_run = true;
      for (int i = 0; i < count; ++i) {
        pointers[i] = converters[i] ? room + i * bytes : blocks[i].data;
        pitches[i] = converters[i] ? buffered(columns) * sizes[i] : blocks[i].row_stride;
        one_run &= pitches[i] == columns * sizes[i];
        if (!i || !converters[i]) continue;
        if (held[i].source == blocks[i].data && held[i].columns == columns && held[i].rows >= rows) continue;
        converters[i]({pointers[i], sizes[i], pitches[i]}, blocks[i], buffered(columns), rows);
        if (blocks[i].data != blocks[0].data) held[i] = {blocks[i].data, columns, rows};
      }
      for (int64_t row = 0; row < (one_run ? 1 : rows); ++row) {
        if (in_pieces && !one_run)
          loop_in_pieces(body, std::to_array(pointers), paces, parameters, columns);
        else
          body.loop(pointers, parameters, one_run ? columns * rows : columns);
        for (int i = 0; i < count; ++i) pointers[i] += pitches[i];
      }
      if (converters[0]) converters[0](blocks[0], {room, sizes[0], pitches[0]}, columns, rows);
    });
  });
}

}  // namespace rushlight::cpu
