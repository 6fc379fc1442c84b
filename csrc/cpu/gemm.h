// The serial building blocks under matrix products, attention and convolution, for float and double.
//
// A register tile broadcasts elements of the left operand, which may therefore lie any way it likes, against vectors
// of the right one, whose rows must be contiguous. So only the right operand is ever packed for its layout's sake.
// Each result is one chain of additions along the depth, wherever the edges of tiles and blocks fall.
#pragma once

#include <algorithm>

#include "core/backend.h"
#include "cpu/simd.h"

namespace rushlight::cpu::gemm {

constexpr int kTileRows = 6;
constexpr int kTileVectors = simd::kRegisters / 8;

// The width of a register tile, and so of a panel of the right operand.
template <class T>
constexpr int64_t kPanel = kTileVectors * simd::kLanes<T>;

// A packed block of the right operand should stay in the level 2 cache while the left operand streams past.
int64_t block_bytes();

inline int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

// The size of each of the fewest near-equal parts of `total` that are multiples of `unit` and about `limit` at most.
inline int64_t even_part(int64_t total, int64_t limit, int64_t unit = 1) {
  if (total > limit) total = ceil_div(total, ceil_div(total, std::max(limit / unit, int64_t{1}) * unit));
  return round_up(total, unit);
}

// Contiguous rows, `pitch` elements apart.
template <class T>
struct Rows {
  T* operator[](int64_t row) const { return data + row * pitch; }
  Rows from(int64_t row, int64_t column) const { return {data ? (*this)[row] + column : nullptr, pitch}; }
  operator Rows<const T>() const { return {data, pitch}; }

  T* data = nullptr;
  int64_t pitch = 0;
};

// A matrix as it lies in a tensor: any strides, any alignment, and perhaps of half precision.
struct Matrix {
  Matrix(const void* data, ScalarType type, int64_t row_stride, int64_t column_stride)
      : data(static_cast<const char*>(data)), type(type), row_stride(row_stride), column_stride(column_stride) {}
  template <class T>
  Matrix(const T* data, int64_t row_stride, int64_t column_stride = 1)
      : Matrix(data, scalar_type_of<T>(), row_stride, column_stride) {}
  template <class T>
  Matrix(Rows<T> rows) : Matrix(rows.data, rows.pitch) {}
  // The last two dimensions of `tensor`, `offset` elements in.
  Matrix(const Operand& tensor, int64_t offset)
      : Matrix(tensor.data + offset * tensor.item_size, tensor.type, tensor.stride(-2), tensor.stride(-1)) {}

  Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride + column * column_stride) * item_size(type), type, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, type, column_stride, row_stride}; }
  template <class T>
  const T* items() const {
    return reinterpret_cast<const T*>(data);
  }

  const char* data;
  ScalarType type;
  int64_t row_stride, column_stride;
};

// The right operand, as panels of kPanel columns that start `spacing` elements apart. A plain matrix is such too.
template <class T>
struct Panels {
  Panels(const T* data, int64_t pitch, int64_t spacing = kPanel<T>) : data(data), pitch(pitch), spacing(spacing) {}
  template <class Item>
  Panels(Rows<Item> rows) : Panels(rows.data, rows.pitch) {}

  const T* data;
  int64_t pitch, spacing;
};

struct Extent {
  int64_t rows, columns, depth;
};

// Copies `from`, converting its elements.
template <class T>
void copy(Rows<T> to, const Matrix& from, int64_t rows, int64_t columns);

// Copies `from` into `buffer`, which has room for `depth` rows of `columns` rounded up to whole panels.
template <class T>
Panels<T> pack(T* buffer, const Matrix& from, int64_t depth, int64_t columns);

// Some processors add two products of bfloat16 numbers to each lane at once. For `paired` products, every float of both
// operands holds two such numbers that are neighbours along the depth, which is counted in pairs.
constexpr bool kMayPair = simd::kBytes == 64;
bool multiplies_pairs();

// c = a b + addend. The elements of `a` are of type T. The addend may be absent, or `c` itself.
template <class T, bool paired = false>
void multiply(Rows<T> c, const Matrix& a, const Panels<T>& b, const Extent& extent, Rows<const T> addend = {});

// The same for a `b` whose columns are contiguous, as inner products: it reads `b` once, where it lies, which is
// what a product with few rows is bound by.
template <class T, bool paired = false>
void multiply_by_columns(Rows<T> c, Rows<const T> a, const Matrix& b, const Extent& extent, Rows<const T> addend = {});

}  // namespace rushlight::cpu::gemm
