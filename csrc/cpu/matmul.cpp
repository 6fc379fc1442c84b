// Batched matrix products: the choice of a method, blocking for the caches, and threads.
#include <optional>

#include "cpu/gemm.h"
#include "cpu/iterator.h"
#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

using namespace gemm;

// out = a b + bias, for one matrix of the batch.
struct Product {
  Product part(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
    const Matrix bias_part = bias.data ? bias.from(row, column) : bias;
    return {out.from(row, column), a.from(row, 0), b.from(0, column), bias_part, {rows, columns, extent.depth}};
  }

  Matrix out, a, b, bias;
  Extent extent;
};

enum class Method {
  kDirect,    // `b` is small, so it is used where it lies
  kStreamed,  // few rows: `b` is read once, a band of its rows at a time
  kInner,     // few rows or columns, and deep: inner products
  kPacked,
};

// Depends on the whole product's shape alone, so that rounding does not depend on how threads share the work.
struct Plan {
  Method method;
  int64_t block_depth;
};

constexpr int64_t kStagedRows = 96, kMostRows = 1536, kSmallBytes = 32 << 10;

template <class T>
Plan plan_for(const Product& product) {
  const auto [rows, columns, depth] = product.extent;
  const Matrix& b = product.b;
  const int64_t narrow = std::min(rows, columns);
  if (b.row_stride == 1 &&
      (narrow == 1 || (rows * columns <= 16 && b.column_stride != 1) || (narrow <= 16 && narrow * 24 <= depth)))
    return {Method::kInner, even_part(depth, 4096, simd::kLanes<T>)};
  if (b.column_stride == 1 && b.type == scalar_type_of<T>()) {
    if (depth * b.row_stride * int64_t{sizeof(T)} <= kSmallBytes && depth <= 512) return {Method::kDirect, depth};
    if (rows <= 2 * kTileRows) return {Method::kStreamed, columns > kPanel<T> ? 16 : 512};
  }
  return {Method::kPacked, even_part(depth, 2048 / sizeof(T), simd::kLanes<T>)};
}

// Memory on the stack when that is enough.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) {
    if (count > std::ssize(small_)) large_.emplace(count);
  }
  T* data() { return large_ ? large_->data() : small_; }

 private:
  alignas(64) T small_[4096 / sizeof(T)];
  std::optional<Scratch<T>> large_;
};

// Whether the rows of a bfloat16 matrix can be taken two at a time, at the speed of a copy.
bool pairs_up(const Matrix& m) { return m.row_stride == 1 ? m.column_stride % 2 == 0 : m.column_stride == 1; }

// The pairs of a matrix with contiguous columns, where they lie.
Matrix as_pairs(const Matrix& m) { return {m.data, ScalarType::Float32, 1, m.column_stride / 2}; }

// Interleaves each two contiguous rows, into panels that are `spacing` apart.
[[maybe_unused]] Panels<float> interleave(float* to, int64_t pitch, int64_t spacing, const Matrix from, int64_t pairs,
                                          int64_t columns) {
  for (int64_t k = 0; k < pairs; ++k) {
    for (int64_t first = 0; first < columns; first += kPanel<float>) {
      const uint16_t *even = from.items<uint16_t>() + 2 * k * from.row_stride + first, *odd = even + from.row_stride;
      float* row = to + first / kPanel<float> * spacing + k * pitch;
      for (int line = 0; line < 4; ++line) simd::prefetch(even + (8 + line / 2) * from.row_stride + line % 2 * 32);
#pragma omp simd
      for (int64_t j = 0; j < std::min(kPanel<float>, columns - first); ++j)
        row[j] = std::bit_cast<float>(load<uint16_t>(even + j) | uint32_t{load<uint16_t>(odd + j)} << 16);
    }
  }
  return {to, pitch, spacing};
}

// One thread's block of a floating-point product.
template <class T, bool paired = false>
void multiply_block(const Product& product, const Plan& plan) {
  const auto& [out, a, b, bias, extent] = product;
  constexpr int64_t per_step = paired ? 2 : 1;
  const int64_t rows = extent.rows, columns = extent.columns, depth = extent.depth / per_step;
  const bool halves = out.type != scalar_type_of<T>();
  const bool far_apart = a.column_stride * plan.block_depth * int64_t{sizeof(T)} > kSmallBytes;
  const bool stages_a =
      paired ? a.column_stride != 1 : halves || (a.column_stride != 1 && (plan.method == Method::kInner || far_apart));
  const int64_t band = stages_a || halves ? std::min(rows, kStagedRows) : rows;
  const int64_t staged_pitch = round_up(paired ? band : plan.block_depth, 32) + 16;  // an odd number of cache lines
  const int64_t packed_size = plan.method == Method::kPacked ? plan.block_depth * round_up(columns, kPanel<T>) : 0;
  const int64_t staged_size = stages_a ? (paired ? plan.block_depth : band) * staged_pitch : 0;
  const bool keeps_sums = !halves || depth > plan.block_depth;  // otherwise each band is rounded before the next
  Buffer<T> buffer(packed_size + staged_size + (halves ? (keeps_sums ? rows : band) * columns : 0));
  const Rows<T> staged{buffer.data() + packed_size, staged_pitch};
  const Rows<T> sums =
      halves ? Rows<T>{staged.data + staged_size, columns} : Rows<T>{const_cast<T*>(out.items<T>()), out.row_stride};

  for (int64_t k = 0; k < depth; k += plan.block_depth) {
    const int64_t steps = std::min(plan.block_depth, depth - k);
    const Matrix right = paired && b.row_stride == 1 ? as_pairs(b).from(k, 0) : b.from(k * per_step, 0);
    Panels<T> panels{right.items<T>(), right.row_stride};
    if (paired && b.row_stride != 1) {
      if constexpr (paired) panels = interleave(buffer.data(), kPanel<T>, kPanel<T> * steps, right, steps, columns);
    } else if (packed_size) {
      panels = pack(buffer.data(), right, steps, columns);
    }
    for (int64_t i = 0; i < rows; i += band) {
      const Extent part{std::min(band, rows - i), columns, steps};
      Matrix left = a.from(i, k * per_step);
      if constexpr (paired) {
        if (stages_a) interleave(staged.data, staged.pitch, kPanel<T>, left.transposed(), steps, part.rows);
        left = (stages_a ? Matrix(staged) : as_pairs(left.transposed())).transposed();
      } else if (stages_a) {
        copy(staged, left, part.rows, steps);
        left = staged;
      }
      const Rows<T> c = sums.from(keeps_sums ? i : 0, 0);
      const bool stages_bias = k == 0 && bias.data && (halves || bias.column_stride != 1);
      if (stages_bias) copy(c, bias.from(i, 0), part.rows, columns);
      const Rows<const T> addend = k || stages_bias ? c : Rows<const T>{bias.items<T>(), bias.row_stride}.from(i, 0);
      if (plan.method == Method::kInner)
        multiply_by_columns<T, paired>(c, {left.items<T>(), left.row_stride}, right, part, addend);
      else
        multiply<T, paired>(c, left, panels, part, addend);
      if (halves && k + steps == depth)
        converter(out.type, ScalarType::Float32)({const_cast<char*>(out.from(i, 0).data), 2, 2 * out.row_stride},
                                                 {reinterpret_cast<char*>(c.data), 4, 4 * columns}, columns, part.rows);
    }
  }
}

template <class T>
T element(const Matrix& matrix, int64_t i, int64_t j) {
  return matrix.data ? load<T>(matrix.items<T>() + i * matrix.row_stride + j * matrix.column_stride) : T();
}

// The plain loop: for integers, and for a product of no depth or of a few terms.
template <class T>
[[gnu::always_inline]] inline void multiply_plainly(const Product& product, const Plan&) {
  const auto& [out, a, b, bias, extent] = product;
  for (int64_t i = 0; i < extent.rows; ++i) {
    for (int64_t j = 0; j < extent.columns; ++j) {
      T sum = element<T>(bias, i, j);
      if constexpr (std::is_arithmetic_v<T>)
        for (int64_t k = 0; k < extent.depth; ++k) sum += element<T>(a, i, k) * element<T>(b, k, j);
      store(const_cast<T*>(out.items<T>()) + i * out.row_stride + j, sum);
    }
  }
}

// Whole matrices of a batch that need no copies and no blocks, whose cost is mostly that of getting to them.
template <class T>
void multiply_small(Product product, const Plan& plan, Odometer<3>& offsets, int64_t count, bool swapped) {
  auto& [out, a, b, bias, extent] = product;
  Rows<T> c{const_cast<T*>(out.items<T>()), out.row_stride};
  const T *left = a.items<T>(), *right = b.items<T>(), *addends = bias.items<T>();
  for (; count > 0; --count, offsets.advance(), c.data += extent.rows * extent.columns) {
    a.data = reinterpret_cast<const char*>(left + offsets[swapped]);
    b.data = reinterpret_cast<const char*>(right + offsets[!swapped]);
    const Rows<const T> addend{addends ? addends + offsets[2] : nullptr, bias.row_stride};
    if (extent.rows * extent.columns * extent.depth <= 16)
      multiply_plainly<T>({c, a, b, {addend.data, bias.row_stride}, extent}, plan);
    else if (plan.method == Method::kInner)
      multiply_by_columns<T>(c, {a.items<T>(), a.row_stride}, b, extent, addend);
    else
      multiply<T>(c, a, {b.items<T>(), b.row_stride}, extent, addend);
  }
}

// A few results of great depth give threads nothing to share but the depth, which is cut the same for any number.
template <class T>
void multiply_deep(const Product& product, const Plan& plan) {
  constexpr int64_t kParts = 8;
  const Extent extent = product.extent;
  const int64_t size = extent.rows * extent.columns, pitch = round_up(size, 32);
  const int64_t share = round_up(ceil_div(extent.depth, kParts), 16);
  const Scratch<T> sums(kParts * pitch);
  parallel_for(kParts, grain_for(share * size / 4), [&](int64_t part, int64_t end) {
    for (; part < end; ++part) {
      const int64_t k = part * share;
      const Matrix out(&sums[part * pitch], extent.columns),
          bias = part ? Matrix(nullptr, out.type, 0, 1) : product.bias;
      const Extent own{extent.rows, extent.columns, std::min(share, extent.depth - k)};
      multiply_block<T>({out, product.a.from(0, k), product.b.from(k, 0), bias, own}, plan);
    }
  });
  for (int64_t part = 1; part < kParts; ++part)
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[part * pitch + i];
  std::memcpy(const_cast<char*>(product.out.data), sums.data(), size * sizeof(T));
}

// A real product of twice the depth and width: the real part of each left element meets `b`, and its other part `i b`.
template <class T>
void multiply_complex(const Product& product, const Plan& plan) {
  const auto& [out, a, b, bias, extent] = product;
  const auto [rows, columns, depth] = extent;
  multiply_plainly<T>(product, plan);
  Buffer<Real<T>> buffer((rows + 2 * columns) * 2 * plan.block_depth);
  const Rows<Real<T>> right{buffer.data(), 2 * columns}, left{right[2 * plan.block_depth], 2 * plan.block_depth};
  const Rows<Real<T>> c{const_cast<Real<T>*>(out.items<Real<T>>()), 2 * out.row_stride};
  for (int64_t first = 0; first < depth; first += plan.block_depth) {
    const int64_t steps = std::min(plan.block_depth, depth - first);
    for (int64_t k = 0; k < steps; ++k) {
      for (int64_t i = 0; i < rows; ++i) store(left[i] + 2 * k, element<T>(a, i, first + k));
      for (int64_t j = 0; j < columns; ++j) {
        const T value = element<T>(b, first + k, j);
        store(right[2 * k] + 2 * j, value);
        store(right[2 * k + 1] + 2 * j, T(-value.imag(), value.real()));
      }
    }
    multiply<Real<T>>(c, left, right, {rows, 2 * columns, 2 * steps}, c);
  }
}

void matmul(RawOutput out, RawInput a, RawInput b, RawInput bias) {
  require(out.ndim >= 2 && a.ndim == out.ndim && b.ndim == out.ndim && a.type == out.type && b.type == out.type &&
              a.size(-2) == out.size(-2) && a.size(-1) == b.size(-2) && b.size(-1) == out.size(-1),
          "cannot multiply ", a.shape(), " by ", b.shape(), " into ", out.shape());
  if (out.numel() == 0) return;
  const auto product_at = [&](int64_t index, int64_t a_offset, int64_t b_offset, int64_t bias_offset) {
    const int64_t rows = out.size(-2), columns = out.size(-1), depth = a.size(-1);
    Product product{{out.data + index * rows * columns * out.item_size, out.type, columns, 1},
                    {a, a_offset},
                    {b, b_offset},
                    bias ? Matrix(bias, bias_offset) : Matrix(nullptr, out.type, 0, 0),
                    {rows, columns, depth}};
    if (columns > 1) return product;
    // One column lies in memory as one row would, and rows are what the kernels are good at.
    product.out.row_stride = rows;
    return Product{
        product.out, product.b.transposed(), product.a.transposed(), product.bias.transposed(), {1, rows, depth}};
  };
  const Product first = product_at(0, 0, 0, 0);
  const int64_t rows = first.extent.rows, columns = first.extent.columns, depth = first.extent.depth;

  Plan plan{Method::kDirect, depth};
  void (*run)(const Product&, const Plan&);
  int64_t panel = 16, cost = depth + 1;  // of one result, in cheap element operations
  if (depth && out.type >= ScalarType::Float16 && out.type <= ScalarType::Float64) {
    const bool doubles = out.type == ScalarType::Float64;
    plan = doubles ? plan_for<double>(first) : plan_for<float>(first);
    run = doubles ? multiply_block<double> : multiply_block<float>;
    panel = doubles ? kPanel<double> : kPanel<float>;
    cost = 1 + depth / std::min<int64_t>(rows, 12);
    if (out.type == ScalarType::BFloat16 && depth % 2 == 0 && multiplies_pairs() && pairs_up(first.a.transposed()) &&
        pairs_up(first.b) && (plan.method == Method::kPacked || first.a.column_stride == 1)) {
      plan.block_depth = even_part(depth / 2, plan.method == Method::kPacked ? 512 : 4096, simd::kLanes<float>);
      run = multiply_block<float, kMayPair>;
    }
  } else if (out.type == ScalarType::Complex64 || out.type == ScalarType::Complex128) {
    plan.block_depth = std::min<int64_t>(depth, 96);
    run = out.type == ScalarType::Complex64 ? multiply_complex<Complex64> : multiply_complex<Complex128>;
  } else {
    run = visit_type(out.type, []<class T>() { return &multiply_plainly<T>; });
  }
  const Ints batch = out.shape().first(out.ndim - 2);
  const int64_t matrices = product(batch);
  const bool plain_floats = out.type == ScalarType::Float32 || out.type == ScalarType::Float64;
  if (plain_floats && matrices == 1 && rows * columns <= 4096 && depth >= 16384)
    return (out.item_size == 4 ? multiply_deep<float> : multiply_deep<double>)(first, plan);
  if (matrices == 1 && rows * columns * cost <= kGrain && !tiny_chunks) return run(first, plan);

  const bool in_place = plan.method == Method::kDirect || (plan.method == Method::kInner && first.a.column_stride == 1);
  if (plain_floats && matrices > 1 && in_place && depth && rows * columns * depth <= 4096 &&
      (!bias || first.bias.column_stride == 1 || columns == 1)) {
    return parallel_for(matrices, grain_for(rows * columns * cost + 32), [&](int64_t begin, int64_t end) {
      Odometer<3> offsets(batch, {a.strides, b.strides, bias ? bias.strides : a.strides}, begin);
      (out.item_size == 4 ? multiply_small<float> : multiply_small<double>)(product_at(begin, 0, 0, 0), plan, offsets,
                                                                            end - begin, out.size(-1) == 1);
    });
  }

  // A unit of work is a tile's height of one block of columns. A run of units in one block shares its packing.
  const int threads = thread_count();
  const int64_t fitting = block_bytes() / std::max<int64_t>(1, plan.block_depth * std::max(out.item_size, 4));
  int64_t width = even_part(columns, plan.method == Method::kStreamed ? 2048 : std::min<int64_t>(fitting, 1024), panel);
  if (matrices < threads && rows < columns)
    width = round_up(ceil_div(columns, round_up(ceil_div(columns, width), threads)), panel);
  const int64_t blocks = ceil_div(columns, width), strips = ceil_div(rows, kTileRows),
                units = matrices * blocks * strips;
  const int64_t unit_cost = std::min<int64_t>(rows, kTileRows) * std::min(width, columns) * cost;
  const int64_t grain = std::max(grain_for(unit_cost), std::min({strips, int64_t{64}, ceil_div(units, threads)}));
  parallel_for(units, grain, [&](int64_t unit, int64_t end) {
    int64_t index = unit / strips / blocks, block = unit / strips % blocks, strip = unit % strips;
    Odometer<3> offsets(batch, {a.strides, b.strides, bias ? bias.strides : a.strides}, index);
    while (unit < end) {
      const int64_t count = std::min({strips - strip, end - unit, kMostRows / kTileRows});
      const int64_t row = strip * kTileRows, column = block * width;
      run(product_at(index, offsets[0], offsets[1], offsets[2])
              .part(row, column, std::min(count * kTileRows, rows - row), std::min(width, columns - column)),
          plan);
      unit += count;
      if ((strip += count) < strips) continue;
      strip = 0;
      if (++block < blocks) continue;
      block = 0;
      ++index;
      offsets.advance();
    }
  });
}
RL_UNTYPED_KERNEL(matmul);

}  // namespace
}  // namespace rushlight::cpu
