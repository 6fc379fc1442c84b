#include "cpu/gemm.h"

#include <algorithm>
#include <array>

#include "cpu/caches.h"
#include "cpu/widening.h"

namespace rushlight::cpu::gemm {
namespace {

// Copies up to a square of lanes whose columns are contiguous.
template <class T, class Stored>
[[gnu::always_inline]] inline void copy_square(Rows<T> to, const Stored* from, int64_t pitch, int rows, int columns) {
  Vector<T> square[kLanes<T>];
  RL_UNROLL for (int j = 0; j < kLanes<T>; ++j) {
    square[j] = fetch<T>(from, rows);
    from += j + 1 < columns ? pitch : 0;
  }
  simd::transpose(square);
  RL_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
    if (i == rows) return;
    simd::store_partial(to[i], square[i], columns);
  }
}

template <bool paired, class V>
[[gnu::always_inline]] inline V add_product(V a, V b, V sum) {
#ifdef __AVX512F__
  if constexpr (paired) asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));  // beyond this library's flags
#endif
  return paired ? sum : simd::fma(a, b, sum);
}

template <class T>
struct Tile {
  Rows<T> c;
  Rows<const T> addend, b;
  const T *a, *ahead;  // two rows of `a` from `ahead` on will be needed soon
  int64_t a_row_stride, a_column_stride, depth;
  int ragged_columns;
};

// The microkernel. No `vectors` stands for part of one.
template <class T, bool paired, int rows, int vectors>
void multiply_tile(const Tile<T>& tile) {
  constexpr int lanes = kLanes<T>, width = std::max(vectors, 1);
  const int count = vectors ? lanes : tile.ragged_columns;
  const auto read = [&](const T* from) { return vectors ? simd::load(from) : simd::load_partial(from, count); };
  const Rows<T> c = tile.c;
  const Rows<const T> addend = tile.addend;
  Vector<T> sums[rows][width];
  RL_UNROLL for (int i = 0; i < rows; ++i) RL_UNROLL for (int j = 0; j < width; ++j) {
    sums[i][j] = Vector<T>{};
    __builtin_prefetch(c[i] + j * lanes, 1);
  }
  const T *a = tile.a, *ahead = tile.ahead, *b = tile.b.data;
  for (int64_t k = tile.depth; k > 0; --k, a += tile.a_column_stride, b += tile.b.pitch) {
    simd::prefetch(ahead);
    simd::prefetch(ahead + tile.a_row_stride);
    ahead += tile.a_column_stride;
    Vector<T> right[width];
    RL_UNROLL for (int j = 0; j < width; ++j) right[j] = read(b + j * lanes);
    RL_UNROLL for (int i = 0; i < rows; ++i) {
      const Vector<T> left = simd::broadcast(load<T>(a + i * tile.a_row_stride));
      RL_UNROLL for (int j = 0; j < width; ++j) sums[i][j] = add_product<paired>(left, right[j], sums[i][j]);
    }
  }
  RL_UNROLL for (int i = 0; i < rows; ++i) RL_UNROLL for (int j = 0; j < width; ++j) {
    const Vector<T> total = addend.data ? sums[i][j] + read(addend[i] + j * lanes) : sums[i][j];
    vectors ? simd::store(c[i] + j * lanes, total) : simd::store_partial(c[i], total, count);
  }
}

template <class T, bool paired>
constexpr auto kTiles = []<size_t... i>(std::index_sequence<i...>) {
  return std::array{&multiply_tile<T, paired, i % kTileRows + 1, i / kTileRows>...};
}(std::make_index_sequence<kTileRows*(kTileVectors + 1)>());

// A row or two would leave a narrow tile waiting for its few sums, so against a plain matrix they get a wider one.
constexpr int kWideVectors = 4;

constexpr int kDotRows = 4;
template <class T>
constexpr int dot_columns(int rows) {
  return std::min(rows > 2 && simd::kRegisters == 16 ? 3 : 4, kLanes<T>);
}

// The sum of each vector's lanes, in the first lanes of one.
template <class V, int count>
[[gnu::always_inline]] inline V lane_sums(V (&vectors)[count]) {
  constexpr size_t lanes = sizeof(V) / sizeof(vectors[0][0]), side = simd::kNeighbours<V>;
  [&]<size_t... i>(std::index_sequence<i...>) __attribute__((always_inline)) {
    RL_UNROLL for (int left = count, span = lanes; span > 1; span /= 2, left = (left + 1) / 2) {
      RL_UNROLL for (int j = 0; j < left; j += 2) {
        const V a = vectors[j], b = vectors[std::min(j + 1, left - 1)];
        if (side < lanes && span == 2)
          vectors[j / 2] = __builtin_shufflevector(a, b, (i % side + i / side * lanes)...) +
                           __builtin_shufflevector(a, b, (i % side + i / side * lanes + side % lanes)...);
        else
          vectors[j / 2] =
              __builtin_shufflevector(a, b, (i / side * side + 2 * i % side + i % side * 2 / side * lanes)...) +
              __builtin_shufflevector(a, b, (i / side * side + 2 * i % side + i % side * 2 / side * lanes + 1)...);
      }
    }
  }(std::make_index_sequence<lanes>());
  return vectors[0];
}

// Which lines to ask for while reading a column: those from `offset` bytes on, `pace` further at each step.
// Vectors as long as a line are left to the processor's own prefetcher.
struct Lookahead {
  int64_t offset, pace;
};

// The inner products of `rows` rows of `a` with the columns of `b`, a few at a time.
template <class T, bool paired, int rows, class Stored>
void dot_tiles(const Rows<T>& c, const Rows<const T>& a, Rows<const Stored> b, int64_t columns, int64_t depth,
               const Rows<const T>& addend, Lookahead lookahead) {
  constexpr int width = dot_columns<T>(rows);
  for (int64_t first = 0; first < columns; first += width) {
    const int used = std::min<int64_t>(width, columns - first);
    int64_t ahead = lookahead.offset;
    const Stored* column[width];
    RL_UNROLL for (int j = 0; j < width; ++j) column[j] = b[first + std::min(j, used - 1)];
    Vector<T> sums[rows][width];
    RL_UNROLL for (int i = 0; i < rows; ++i) RL_UNROLL for (int j = 0; j < width; ++j) sums[i][j] = Vector<T>{};
    const auto step = [&](int64_t k, int count) __attribute__((always_inline)) {
      Vector<T> right[width];
      RL_UNROLL for (int j = 0; j < width; ++j) {
        if constexpr (simd::kBytes < 64) simd::prefetch(reinterpret_cast<const char*>(column[j]) + ahead);
        right[j] = fetch<T>(column[j] + k, count);
      }
      ahead += lookahead.pace;
      RL_UNROLL for (int i = 0; i < rows; ++i) {
        const Vector<T> left = fetch<T>(a[i] + k, count);
        RL_UNROLL for (int j = 0; j < width; ++j) sums[i][j] = add_product<paired>(left, right[j], sums[i][j]);
      }
    };
    int64_t k = 0;
    for (; k + kLanes<T> <= depth; k += kLanes<T>) step(k, kLanes<T>);
    if (k < depth) step(k, depth - k);
    RL_UNROLL for (int i = 0; i < rows; ++i) {
      Vector<T> total = lane_sums(sums[i]);
      if (addend.data) total += simd::load_partial(addend[i] + first, used);
      simd::store_partial(c[i] + first, total, used);
    }
  }
}

}  // namespace

bool multiplies_pairs() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512bf16");
#endif
  return false;
}

int64_t block_bytes() { return std::clamp<int64_t>(caches().level2 / 2, 128 << 10, 1 << 20); }

template <class T>
void copy(Rows<T> to, const Matrix& from, int64_t rows, int64_t columns) {
  constexpr int64_t lanes = kLanes<T>;
  const int64_t down = from.row_stride, across = from.column_stride;
  visit_items<T>(from, [=]<class Stored>(const Stored* items) {
    if (across == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        int64_t j = 0;
        for (; j + lanes <= columns; j += lanes) {
          simd::prefetch(items + (i + 8) * down + j);
          simd::store(to[i] + j, fetch<T>(items + i * down + j));
        }
        if (j < columns) simd::store_partial(to[i] + j, fetch<T>(items + i * down + j, columns - j), columns - j);
      }
    } else if (across == 0) {
      for (int64_t i = 0; i < rows; ++i) {
        const Vector<T> same = simd::broadcast<T>(load<Stored>(items + i * down));
        for (int64_t j = 0; j < columns; j += lanes) simd::store_partial(to[i] + j, same, std::min(lanes, columns - j));
      }
    } else if (down == 1 && rows > 1 && columns > 1) {
      for (int64_t j = 0; j < columns; j += lanes) {
        for (int64_t i = 0; i < rows; i += lanes) {
          const Stored* source = items + j * across + i;
          if (i + lanes <= rows && j + lanes <= columns) {
            for (int64_t next = lanes; next < 2 * lanes; ++next) simd::prefetch(source + next * across);
            copy_square(to.from(i, j), source, across, lanes, lanes);
          } else {
            copy_square(to.from(i, j), source, across, std::min(lanes, rows - i), std::min(lanes, columns - j));
          }
        }
      }
    } else {
      for (int64_t i = 0; i < rows; ++i)
        for (int64_t j = 0; j < columns; ++j) store<T>(to[i] + j, load<Stored>(items + i * down + j * across));
    }
  });
}

template <class T>
Panels<T> pack(T* buffer, const Matrix& from, int64_t depth, int64_t columns) {
  const int64_t band = from.column_stride == 1 ? 8 : depth;  // follows the source through memory
  for (int64_t k = 0; k < depth; k += band)
    for (int64_t j = 0; j < columns; j += kPanel<T>)
      copy<T>({buffer + j * depth + k * kPanel<T>, kPanel<T>}, from.from(k, j), std::min(band, depth - k),
              std::min(kPanel<T>, columns - j));
  return {buffer, kPanel<T>, kPanel<T> * depth};
}

template <class T, bool paired>
void multiply(Rows<T> c, const Matrix& a, const Panels<T>& b, const Extent& extent, Rows<const T> addend) {
  Tile<T> tile{
      {}, {}, {}, nullptr, nullptr, a.row_stride, a.column_stride, extent.depth, int(extent.columns % kLanes<T>)};
  const bool widens = kTileVectors < kWideVectors && b.spacing == kPanel<T>;
  for (int64_t i = 0, rows; i < extent.rows; i += rows) {
    const int64_t left = extent.rows - i;
    rows = left <= kTileRows ? left : left < 2 * kTileRows ? (left + 1) / 2 : kTileRows;
    tile.a = a.items<T>() + i * a.row_stride;
    for (uint64_t j = 0, vectors; j < uint64_t(extent.columns); j += std::max<uint64_t>(vectors, 1) * kLanes<T>) {
      vectors = std::min<uint64_t>((extent.columns - j) / kLanes<T>, kTileVectors);
      tile.ahead = tile.a + (rows + j / kPanel<T> * 2 % kTileRows) * a.row_stride;
      tile.c = c.from(i, j);
      tile.addend = addend.from(i, j);
      tile.b = {b.data + j / kPanel<T> * b.spacing + j % kPanel<T>, b.pitch};
      if (rows <= 2 && widens && extent.columns - j >= kWideVectors * kLanes<T>) {
        vectors = kWideVectors;
        (rows == 1 ? multiply_tile<T, paired, 1, kWideVectors> : multiply_tile<T, paired, 2, kWideVectors>)(tile);
      } else {
        kTiles<T, paired>[vectors * kTileRows + rows - 1](tile);
      }
    }
  }
}

template <class T, bool paired>
void multiply_by_columns(Rows<T> c, Rows<const T> a, const Matrix& b, const Extent& extent, Rows<const T> addend) {
  if (!extent.rows) return;
  visit_items<T>(b, [&]<class Stored>(const Stored* items) {
    static constexpr auto tiles = []<size_t... i>(std::index_sequence<i...>) {
      return std::array{&dot_tiles < T, paired && std::is_same_v<T, Stored>, i + 1, Stored > ...};
    }(std::make_index_sequence<kDotRows>());
    // With several passes over `b`, each takes so few columns that the next finds them near, and fetches its share of
    // the columns that come after.
    const int64_t passes = ceil_div(extent.rows, kDotRows), group = passes > 1 && simd::kRegisters == 16 ? 12 : 4;
    const int64_t step = passes > 1 ? group : extent.columns, size = sizeof(Stored);
    const int64_t share = extent.depth * size / passes, pace = kLanes<T> * size / passes;
    for (int64_t j = 0; j < extent.columns; j += step)
      for (int64_t i = 0; i < extent.rows; i += kDotRows)
        tiles[std::min<int64_t>(kDotRows, extent.rows - i) - 1](
            c.from(i, j), a.from(i, 0), {items + j * b.column_stride, b.column_stride},
            std::min(step, extent.columns - j), extent.depth, addend.from(i, j),
            {group * b.column_stride * size + i / kDotRows * share, pace});
  });
}

#define RL_INSTANTIATE(T)                                                                         \
  template void copy(Rows<T>, const Matrix&, int64_t, int64_t);                                   \
  template Panels<T> pack(T*, const Matrix&, int64_t, int64_t);                                   \
  template void multiply(Rows<T>, const Matrix&, const Panels<T>&, const Extent&, Rows<const T>); \
  template void multiply_by_columns(Rows<T>, Rows<const T>, const Matrix&, const Extent&, Rows<const T>)
RL_INSTANTIATE(float);
RL_INSTANTIATE(double);
#ifdef __AVX512F__
template decltype(multiply<float>) multiply<float, true>;
template decltype(multiply_by_columns<float>) multiply_by_columns<float, true>;
#endif

}  // namespace rushlight::cpu::gemm
