// Moving a block of elements, with or without a change of type, at any alignment.
#include <array>

#include "cpu/iterator.h"
#include "cpu/simd.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace rushlight::cpu {
namespace {

template <class To, class From>
void convert_run(char* to, const char* from, int64_t count) {
  constexpr int64_t kLanes = simd::kLanes<float>;
  int64_t done = 0;
  [[maybe_unused]] const auto by_vectors = [&](auto step) {
    _Pragma("GCC unroll 4") for (; done + kLanes <= count; done += kLanes)
        step(to + done * sizeof(To), from + done * sizeof(From));
  };
#ifdef __AVX512F__  // the masked forms, because gcc 12 warns inside the others
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Float16>)
    by_vectors([](char* out, const char* in) { store(out, _mm512_maskz_cvtph_ps(-1, load<__m256i>(in))); });
  if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, float>)
    by_vectors([](char* out, const char* in) { store(out, _mm512_maskz_cvtps_ph(-1, load<__m512>(in), 0)); });
#elif defined(__F16C__)
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Float16>)
    by_vectors([](char* out, const char* in) { store(out, _mm256_cvtph_ps(load<__m128i>(in))); });
  if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, float>)
    by_vectors([](char* out, const char* in) { store(out, _mm256_cvtps_ph(load<__m256>(in), 0)); });
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, BFloat16>)
    by_vectors(
        [](char* out, const char* in) { store(out, _mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(in)), 16)); });
  if constexpr (std::is_same_v<To, BFloat16> && std::is_same_v<From, float>) {
    const auto rounded = [](simd::Vector<float> values) {
      const auto all = (simd::Vector<uint32_t>)values;
      return (__m256i)(values != values ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16);
    };
    for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
      const float* in = reinterpret_cast<const float*>(from) + done;
      const __m256i mixed = _mm256_packus_epi32(rounded(simd::load(in)), rounded(simd::load(in + kLanes)));
      store(to + 2 * done, _mm256_permute4x64_epi64(mixed, 0xd8));
    }
  }
#endif
  // The compiler vectorises integers more readily than structs that hold one.
  const auto bits = []<class T>(T value) {
    if constexpr (requires { value.bits; })
      return value.bits;
    else
      return value;
  };
  using FromBits = decltype(bits(From()));
  if constexpr (is_complex<To> && !is_complex<From>) {  // part by part, or each would be built in memory and read back
    for (; done < count; ++done) {
      store(to + done * sizeof(To), convert<Real<To>>(load<From>(from + done * sizeof(From))));
      store(to + done * sizeof(To) + sizeof(Real<To>), Real<To>());
    }
  }
#pragma GCC unroll 2
  for (int64_t i = done; i < count; ++i)
    store(to + i * sizeof(To), bits(convert<To>(std::bit_cast<From>(load<FromBits>(from + i * sizeof(From))))));
}

// Strided operands go through `mover` and a buffer, so that each pair of types costs only one loop.
[[gnu::noinline]] void convert_block(Block to, Block from, int64_t columns, int64_t rows, int to_size, int from_size,
                                     void (*run)(char*, const char*, int64_t)) {
  if (to.column_stride == to_size && from.column_stride == from_size) {
    if (to.row_stride == columns * to_size && from.row_stride == columns * from_size)
      return run(to.data, from.data, columns * rows);
    for (int64_t row = 0; row < rows; ++row)
      run(to.data + row * to.row_stride, from.data + row * from.row_stride, columns);
    return;
  }
  alignas(64) char gathered[kBufferBytes], converted[kBufferBytes];
  const int64_t capacity = kBufferBytes / std::max(to_size, from_size);
  const int64_t width = std::min(columns, capacity / std::min<int64_t>(rows, 16)), height = capacity / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t across = std::min(width, columns - column), down = std::min(height, rows - row);
      mover(from_size)({gathered, from_size, across * from_size}, from.at(column, row), across, down);
      run(converted, gathered, across * down);
      mover(to_size)(to.at(column, row), {converted, to_size, across * to_size}, across, down);
    }
  }
}

// Moves squares through registers, so that both sides are touched in whole runs. The last squares overlap their
// neighbours.
template <class Item, int kSide>
void transpose_block(Block to, Block from, int64_t columns, int64_t rows) {
  using Vector = simd::Vector<Item, kSide>;
  for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t column = std::min(next_column, columns - kSide), row = std::min(next_row, rows - kSide);
      Vector square[kSide];
      RL_UNROLL
      for (int i = 0; i < kSide; ++i)
        square[i] = load<Vector>(from.data + (column + i) * from.column_stride + row * sizeof(Item));
      simd::transpose(square);
      RL_UNROLL
      for (int i = 0; i < kSide; ++i) store(to.data + (row + i) * to.row_stride + column * sizeof(Item), square[i]);
    }
  }
}

template <class Item>
void move_block(Block to, Block from, int64_t columns, int64_t rows) {
  constexpr int64_t kSize = sizeof(Item);
  if constexpr (kSize <= 8) {
    constexpr int kSide = kSize >= 4 ? simd::kLanes<Item> : 16 / kSize;
    if (to.column_stride == kSize && from.row_stride == kSize && from.column_stride > kSize &&
        std::min(columns, rows) >= kSide)
      return transpose_block<Item, kSide>(to, from, columns, rows);
  }
  if (columns <= 4 && rows > 16)  // the longer loop goes inside
    return move_block<Item>({to.data, to.row_stride, to.column_stride},
                            {from.data, from.row_stride, from.column_stride}, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    char* target = to.data + row * to.row_stride;
    const char* source = from.data + row * from.row_stride;
    if (to.column_stride == kSize && from.column_stride == kSize && columns > 4) {
      std::memmove(target, source, columns * kSize);
    } else if (to.column_stride == kSize && !from.column_stride) {
      const Item item = load<Item>(source);
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) store(target + i * kSize, item);
    } else if (to.column_stride == kSize && from.column_stride == -kSize) {
      for (int64_t i = 0; i < columns; ++i) store(target + i * kSize, load<Item>(source - i * kSize));
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i)
        store(target + i * to.column_stride, load<Item>(source + i * from.column_stride));
    }
  }
}

template <size_t index>
constexpr Converter converter_at() {
  using To = std::tuple_element_t<index / kBuiltinTypes, BuiltinTypes>;
  using From = std::tuple_element_t<index % kBuiltinTypes, BuiltinTypes>;
  if constexpr (std::is_same_v<To, From>)
    return nullptr;
  else
    return [](Block to, Block from, int64_t columns, int64_t rows) {
      convert_block(to, from, columns, rows, sizeof(To), sizeof(From), convert_run<To, From>);
    };
}

}  // namespace

Converter mover(int item_size) {
  switch (item_size) {
    case 1: return move_block<uint8_t>;
    case 2: return move_block<uint16_t>;
    case 4: return move_block<uint32_t>;
    case 8: return move_block<uint64_t>;
    default: return move_block<std::array<uint64_t, 2>>;
  }
}

Converter converter(ScalarType to, ScalarType from) {
  static constexpr auto table = []<size_t... index>(std::index_sequence<index...>) {
    return std::array{converter_at<index>()...};
  }(std::make_index_sequence<kBuiltinTypes * kBuiltinTypes>());
  return to == from ? mover(item_size(to)) : table[static_cast<int>(to) * kBuiltinTypes + static_cast<int>(from)];
}

}  // namespace rushlight::cpu
