// Batched matrix products: the choice of a method, blocking for the caches, and threads.
#include <cmath>
#include <optional>

#include "cpu/caches.h"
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
  kPlain,     // a few terms, in each of many matrices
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

// The blocks of a packed product. A tile's rows of `a` stay in the level 1 cache while they cross a block of `b`, which
// stays in level 2 while all the rows pass. If those rows are a copy, it stays in level 3 for the next blocks of `b`.
int64_t depth_bytes() { return std::clamp<int64_t>(caches().level1 / 16, 1024, 2048); }
int64_t block_width(int64_t depth, int64_t size) { return std::min<int64_t>(block_bytes() / (depth * size), 1024); }
int64_t most_rows() { return std::clamp<int64_t>(caches().level3 / 4 / thread_count() / depth_bytes(), 384, 1536); }

constexpr int64_t kStagedRows = 96, kSmallBytes = 32 << 10, kWidestSweep = 2048, kComplexRows = 8;

// Narrow vectors make packing dearer, so there it pays only for more rows and a larger `b`.
constexpr int64_t kPackingCost = simd::kBytes == 64 ? 1 : 2;
constexpr int64_t kFewRows = 16 * kPackingCost, kStreamedRows = 2 * kTileRows * kPackingCost;
constexpr int64_t kDirectBytes = kSmallBytes * kPackingCost;

// Whether a packed product copies `a`: to widen it, to bring its columns together, or because its rows would all fall
// in the same sets of a level 1 cache that has few ways.
bool copies_left(const Matrix& a, int64_t depth, int64_t columns) {
  const int64_t size = item_size(a.type), ways = caches().level1_ways;
  if (size == 2) return true;
  if (a.column_stride != 1) return a.column_stride * depth * size > kSmallBytes;
  return columns >= 256 && ways <= kTileRows + 2 && a.row_stride * size % (caches().level1 / ways) == 0;
}

template <class T>
Plan plan_for(const Product& product) {
  const auto [rows, columns, depth] = product.extent;
  const Matrix& b = product.b;
  const int64_t narrow = std::min(rows, columns);
  const bool deep = narrow * 24 <= depth && (narrow <= 16 || rows <= kFewRows);
  if (b.row_stride == 1 && (narrow == 1 || (rows * columns <= 16 && b.column_stride != 1) || deep))
    return {Method::kInner, even_part(depth, 4096, simd::kLanes<T>)};
  if (b.column_stride == 1 && b.type == scalar_type_of<T>()) {
    if (depth * b.row_stride * int64_t{sizeof(T)} <= kDirectBytes && depth <= 512) return {Method::kDirect, depth};
    if (rows <= kStreamedRows) return {Method::kStreamed, columns > kPanel<T> ? 16 : 512};
  }
  return {Method::kPacked, even_part(depth, depth_bytes() / sizeof(T), simd::kLanes<T>)};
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
  const bool packs = plan.method == Method::kPacked;
  const bool stages_a = paired ? a.column_stride != 1
                               : (plan.method == Method::kInner && a.column_stride != 1) ||
                                     copies_left(a, plan.block_depth, packs ? columns : 0);
  const int64_t width = packs ? even_part(columns, block_width(plan.block_depth, sizeof(T)), kPanel<T>) : columns;
  const bool keeps_a = !paired && width < columns;
  const int64_t band = stages_a || halves ? std::min(rows, kStagedRows) : rows;
  const int64_t staged_pitch = round_up(paired ? band : plan.block_depth, 32) + 16;  // an odd number of cache lines
  const int64_t packed_size = packs ? plan.block_depth * width : 0;
  const int64_t staged_size = stages_a ? (paired ? plan.block_depth : keeps_a ? rows : band) * staged_pitch : 0;
  const bool keeps_sums = !halves || depth > plan.block_depth;  // otherwise each band is rounded before the next
  Buffer<T> buffer(packed_size + staged_size + (halves ? (keeps_sums ? rows : band) * columns : 0));
  const Rows<T> all_staged{buffer.data() + packed_size, staged_pitch};
  const Rows<T> sums = halves ? Rows<T>{all_staged.data + staged_size, columns}
                              : Rows<T>{const_cast<T*>(out.items<T>()), out.row_stride};

  for (int64_t k = 0; k < depth; k += plan.block_depth) {
    for (int64_t j = 0; j < columns; j += width) {
      const int64_t steps = std::min(plan.block_depth, depth - k), across = std::min(width, columns - j);
      const Matrix right = paired && b.row_stride == 1 ? as_pairs(b).from(k, j) : b.from(k * per_step, j);
      Panels<T> panels{right.items<T>(), right.row_stride};
      if (paired && b.row_stride != 1) {
        if constexpr (paired) panels = interleave(buffer.data(), kPanel<T>, kPanel<T> * steps, right, steps, across);
      } else if (packs) {
        panels = pack(buffer.data(), right, steps, across);
      }
      for (int64_t i = 0; i < rows; i += band) {
        const Extent part{std::min(band, rows - i), across, steps};
        const Rows<T> staged = all_staged.from(keeps_a && stages_a ? i : 0, 0);
        Matrix left = a.from(i, k * per_step);
        if constexpr (paired) {
          if (stages_a) interleave(staged.data, staged.pitch, kPanel<T>, left.transposed(), steps, part.rows);
          left = (stages_a ? Matrix(staged) : as_pairs(left.transposed())).transposed();
        } else if (stages_a) {
          if (j == 0) copy(staged, left, part.rows, steps);
          left = staged;
        }
        const Rows<T> c = sums.from(keeps_sums ? i : 0, j);
        const bool stages_bias = k == 0 && bias.data && (halves || bias.column_stride != 1);
        if (stages_bias) copy(c, bias.from(i, j), part.rows, across);
        const Rows<const T> addend = k || stages_bias ? c : Rows<const T>{bias.items<T>(), bias.row_stride}.from(i, j);
        if (plan.method == Method::kInner)
          multiply_by_columns<T, paired>(c, {left.items<T>(), left.row_stride}, right, part, addend);
        else
          multiply<T, paired>(c, left, panels, part, addend);
        if (halves && k + steps == depth)
          converter(out.type, ScalarType::Float32)({const_cast<char*>(out.from(i, j).data), 2, 2 * out.row_stride},
                                                   {reinterpret_cast<char*>(c.data), 4, 4 * columns}, across,
                                                   part.rows);
      }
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
    if (plan.method == Method::kPlain)
      multiply_plainly<T>({c, a, b, {addend.data, bias.row_stride}, extent}, plan);
    else if (plan.method == Method::kInner)
      multiply_by_columns<T>(c, {a.items<T>(), a.row_stride}, b, extent, addend);
    else
      multiply<T>(c, a, {b.items<T>(), b.row_stride}, extent, addend);
  }
}

// One inner product would give a tile only one chain of additions. This has four, and starts them afresh now and then.
template <class T>
T dot(const T* a, const T* b, int64_t depth) {
  constexpr int64_t lanes = simd::kLanes<T>;
  T total = 0;
  int64_t k = 0;
  while (k + 4 * lanes <= depth) {
    simd::Vector<T> sums[4] = {};
    for (const int64_t end = std::min(depth, k + 4096); k + 4 * lanes <= end;)
      RL_UNROLL for (int i = 0; i < 4; ++i, k += lanes) sums[i] =
          simd::fma(simd::load(a + k), simd::load(b + k), sums[i]);
    total += simd::sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  for (; k < depth; ++k) total += load<T>(a + k) * load<T>(b + k);
  return total;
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
      const Matrix a = product.a.from(0, k), b = product.b.from(k, 0);
      if (size == 1 && a.column_stride == 1 && b.row_stride == 1)
        sums[part * pitch] = element<T>(bias, 0, 0) + dot(a.items<T>(), b.items<T>(), own.depth);
      else
        multiply_block<T>({out, a, b, bias, own}, plan);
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
  const int64_t rows = extent.rows, columns = extent.columns, depth = extent.depth;  // clang 16 needs plain names
  multiply_plainly<T>(product, plan);
  const int64_t pitch = round_up(2 * columns, 32) + 16;
  Buffer<Real<T>> buffer((rows + pitch) * 2 * plan.block_depth);
  const Rows<Real<T>> right{buffer.data(), pitch}, left{right[2 * plan.block_depth], 2 * plan.block_depth};
  const auto move = [](Rows<Real<T>> to, const Matrix& from, int64_t height, int64_t width) {
    constexpr int64_t size = sizeof(T);
    mover(size)({reinterpret_cast<char*>(to.data), size, to.pitch * size / 2},
                {const_cast<char*>(from.data), from.column_stride * size, from.row_stride * size}, width, height);
  };
  const Rows<Real<T>> c{const_cast<Real<T>*>(out.items<Real<T>>()), 2 * out.row_stride};
  for (int64_t first = 0; first < depth; first += plan.block_depth) {
    const int64_t steps = std::min(plan.block_depth, depth - first);
    move(left, a.from(0, first), rows, steps);
    move({right.data, 2 * right.pitch}, b.from(first, 0), steps, columns);
    for (int64_t k = 0; k < steps; ++k) {
      Real<T>*plain = right[2 * k], *turned = right[2 * k + 1];
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) turned[2 * j] = -plain[2 * j + 1], turned[2 * j + 1] = plain[2 * j];
    }
    multiply<Real<T>>(c, left, right, {rows, 2 * columns, 2 * steps}, c);
  }
}

// A few complex rows would not repay that copy of `b`. Each becomes two real rows, and `b` is read where it lies: as
// twice as deep if its columns are contiguous, and otherwise as twice as wide.
template <class T>
Product as_real(const Product& product, const Real<T>* left, Real<T>* sums) {
  const auto& [out, a, b, bias, extent] = product;
  const bool deeper = b.row_stride == 1;
  const Extent real{2 * extent.rows, extent.columns * (deeper ? 1 : 2), extent.depth * (deeper ? 2 : 1)};
  const Matrix right(b.items<Real<T>>(), deeper ? 1 : 2 * b.row_stride, deeper ? 2 * b.column_stride : 1);
  return {{sums, real.columns}, {left, real.depth}, right, {nullptr, right.type, 0, 0}, real};
}

template <class T>
void multiply_complex_rows(const Product& product, const Plan& plan) {
  const auto& [out, a, b, bias, extent] = product;
  const auto [rows, columns, depth] = extent;
  const bool deeper = b.row_stride == 1;
  Buffer<Real<T>> left(4 * rows * depth), sums(4 * rows * columns);
  const Product real = as_real<T>(product, left.data(), sums.data());
  for (int64_t i = 0; i < rows; ++i) {
    Real<T>*upper = left.data() + 2 * i * real.extent.depth, *lower = upper + real.extent.depth;
    for (int64_t k = 0; k < depth; ++k) {
      const T x = element<T>(a, i, k);
      *upper++ = x.real(), *lower++ = x.imag();
      if (deeper) *upper++ = -x.imag(), *lower++ = x.real();
    }
  }
  multiply_block<Real<T>>(real, plan);
  for (int64_t i = 0; i < rows; ++i) {
    const Real<T>*upper = sums.data() + 2 * i * real.extent.columns, *lower = upper + real.extent.columns;
    for (int64_t j = 0; j < columns; ++j) {
      const T sum =
          deeper ? T(upper[j], lower[j]) : T(upper[2 * j] - lower[2 * j + 1], upper[2 * j + 1] + lower[2 * j]);
      store(const_cast<T*>(out.items<T>()) + i * out.row_stride + j, sum + element<T>(bias, i, j));
    }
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
  const bool complex = out.type == ScalarType::Complex64 || out.type == ScalarType::Complex128;
  const bool few_complex_rows =
      complex && depth && rows <= kComplexRows && (first.b.row_stride == 1 || first.b.column_stride == 1);
  bool paired = false;
  int64_t spread = 1;                    // how many times its own size a copy of `b` is
  int64_t panel = 16, cost = depth + 1;  // of one result, in cheap element operations
  if (depth && out.type >= ScalarType::Float16 && out.type <= ScalarType::Float64) {
    const bool doubles = out.type == ScalarType::Float64;
    plan = doubles ? plan_for<double>(first) : plan_for<float>(first);
    run = doubles ? multiply_block<double> : multiply_block<float>;
    panel = doubles ? kPanel<double> : kPanel<float>;
    cost = 1 + depth / std::min<int64_t>(rows, 12);
    paired = out.type == ScalarType::BFloat16 && depth % 2 == 0 && multiplies_pairs() &&
             pairs_up(first.a.transposed()) && pairs_up(first.b) &&
             (plan.method == Method::kPacked || first.a.column_stride == 1);
    if (paired) {
      plan.block_depth = even_part(depth / 2, plan.method == Method::kPacked ? 512 : 4096, simd::kLanes<float>);
      run = multiply_block<float, kMayPair>;
    }
  } else if (few_complex_rows) {
    const bool singles = out.type == ScalarType::Complex64;
    plan = singles ? plan_for<float>(as_real<Complex64>(first, nullptr, nullptr))
                   : plan_for<double>(as_real<Complex128>(first, nullptr, nullptr));
    run = singles ? multiply_complex_rows<Complex64> : multiply_complex_rows<Complex128>;
  } else if (complex) {
    plan.block_depth = std::min<int64_t>(depth, 96);
    spread = 2;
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
  const bool plainly = rows * columns * depth <= (in_place ? 16 : 128);
  if (plain_floats && matrices > 1 && (in_place || plainly) && depth && rows * columns * depth <= 4096 &&
      (!bias || first.bias.column_stride == 1 || columns == 1)) {
    if (plainly) plan.method = Method::kPlain;
    return parallel_for(matrices, grain_for(rows * columns * cost + 32), [&](int64_t begin, int64_t end) {
      Odometer<3> offsets(batch, {a.strides, b.strides, bias ? bias.strides : a.strides}, begin);
      (out.item_size == 4 ? multiply_small<float> : multiply_small<double>)(product_at(begin, 0, 0, 0), plan, offsets,
                                                                            end - begin, out.size(-1) == 1);
    });
  }

  // A unit of work is a tile's height of one block of columns. A run of units in one block shares its packing.
  const int threads = thread_count();
  int64_t width = block_width(std::max<int64_t>(1, plan.block_depth), spread * std::max(out.item_size, 4));
  if (plan.method == Method::kStreamed || few_complex_rows) width = kWidestSweep;
  if (plan.method == Method::kPacked && !paired && copies_left(first.a, plan.block_depth, columns)) {
    // Both operands are copied once for each thread's share, which should therefore be about square.
    const double share = double(rows) * columns * matrices / (threads > 1 ? 4 * threads : 1);
    width = std::clamp<int64_t>(std::max(std::sqrt(share), share / rows), width, kWidestSweep);
  }
  width = even_part(columns, width, panel);
  // Threads that stand side by side fight over a cache line in each row, unless the rows are whole lines.
  if (matrices < threads && rows < columns && (rows <= 64 || columns * out.item_size % 64 == 0))
    width = round_up(ceil_div(columns, round_up(ceil_div(columns, width), threads)), panel);
  const int64_t blocks = ceil_div(columns, width), strips = ceil_div(rows, kTileRows),
                units = matrices * blocks * strips;
  const int64_t unit_cost = std::min<int64_t>(rows, kTileRows) * std::min(width, columns) * cost;
  const int64_t grain = std::max(grain_for(unit_cost), std::min({strips, int64_t{64}, ceil_div(units, threads)}));
  const int64_t most_strips = even_part(strips, most_rows() / kTileRows);
  parallel_for(units, grain, [&](int64_t unit, int64_t end) {
    int64_t index = unit / strips / blocks, block = unit / strips % blocks, strip = unit % strips;
    Odometer<3> offsets(batch, {a.strides, b.strides, bias ? bias.strides : a.strides}, index);
    while (unit < end) {
      const int64_t count = std::min({strips - strip, end - unit, most_strips});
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
