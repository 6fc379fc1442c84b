// Extremes, sorting and searching. Elements of every dtype are read as integer keys that rise in the wanted order, so
// each algorithm exists for two key widths only. Equal keys keep the order of their positions.
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/axis.h"
#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kBlock = 512;  // keys read at a time

// Floats order as their sign and magnitude do, which makes the two zeros equal.
template <class Key, class T>
Key key_of(const char* address, Key flip, Key nan) {
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, Bool>) {
    return static_cast<Key>(load<T>(address)) ^ flip;
  } else {
    using Bits = std::conditional_t<sizeof(T) == 2, int16_t, Key>;
    const Key bits = load<Bits>(address), magnitude = bits & std::numeric_limits<Bits>::max();
    const Key infinity = std::bit_cast<Bits>(T(std::numeric_limits<float>::infinity()));
    return magnitude > infinity ? nan : (bits < 0 ? -magnitude : magnitude) ^ flip;
  }
}

template <class Key>
struct KeyReader {
  KeyReader(const Operand& input, bool descending, bool nan_first)
      : data(input.data),
        flip(descending ? -1 : 0),
        nan(nan_first ? std::numeric_limits<Key>::min() : std::numeric_limits<Key>::max()) {
    visit_type(input.type, [&]<class T>() {
      if constexpr (!is_complex<T> && (sizeof(T) == 8) == (sizeof(Key) == 8)) loop = &read_as<T>;
    });
    require(loop, "complex numbers have no order");
  }

  void read(Key* keys, int64_t start, int64_t stride, int64_t count) const { loop(*this, keys, start, stride, count); }

  template <class T>
  static void read_as(KeyReader self, Key* __restrict keys, int64_t start, int64_t stride, int64_t count) {
    const char* from = self.data + start * sizeof(T);
    if (stride == 1)
      for (int64_t i = 0; i < count; ++i) keys[i] = key_of<Key, T>(from + i * sizeof(T), self.flip, self.nan);
    else
      for (int64_t i = 0; i < count; ++i) keys[i] = key_of<Key, T>(from + i * stride * sizeof(T), self.flip, self.nan);
  }

  const char* data;
  Key flip, nan;
  void (*loop)(KeyReader, Key*, int64_t, int64_t, int64_t) = nullptr;
};

template <class Body>
void with_keys(const Operand& input, bool descending, bool nan_first, Body body) {
  if (input.item_size == 8) return body(KeyReader<int64_t>(input, descending, nan_first));
  body(KeyReader<int32_t>(input, descending, nan_first));
}

template <class Key>
Key least(const Key* keys, int64_t count) {
  Key found = std::numeric_limits<Key>::max();
  for (int64_t i = 0; i < count; ++i) found = std::min(found, keys[i]);
  return found;
}

// Writes chosen elements, if `values` was given, and their positions.
struct Chosen {
  Chosen(RawInput input, RawOutput values, Dense<int64_t> positions)
      : input(input), values(values), positions(positions) {
    if (!values) return;
    const Axis axis(values, 0);
    require(values.type == input.type && axis.lines() * axis.length == positions.numel(),
            "the kernel needs values of the input's dtype, one for each position");
  }

  void write(int64_t to, int64_t from, int64_t position) const {
    positions[to] = position;
    if (!values) return;
    const auto copy = [&](auto item) {
      store(values.data + to * sizeof(item), load<decltype(item)>(input.data + from * sizeof(item)));
    };
    if (input.item_size == 4) return copy(int32_t());
    if (input.item_size == 8) return copy(int64_t());
    input.item_size == 2 ? copy(int16_t()) : copy(int8_t());
  }

  RawInput input;
  RawOutput values;
  Dense<int64_t> positions;
};

template <class Key>
int64_t first_least(const KeyReader<Key>& reader, int64_t start, int64_t stride, int64_t length) {
  Key keys[kBlock], best = 0;
  int64_t position = 0;
  for (int64_t at = 0; at < length; at += kBlock) {
    const int count = std::min(kBlock, length - at);
    reader.read(keys, start + at * stride, stride, count);
    if (const Key found = least(keys, count); at == 0 || found < best) {
      unsigned first = count;
      for (int i = 0; i < count; ++i) first = std::min<unsigned>(first, i | -(keys[i] != found));
      best = found;
      position = at + first;
    }
  }
  return position;
}

// The first largest or smallest element of each line, where NaN beats every number.
void find_extreme(RawInput input, RawOutput values, Dense<int64_t> positions, int64_t dim, bool largest) {
  const Axis axis(input, dim);
  const Chosen chosen(input, values, positions);
  require(axis.length > 0 && positions.numel() == axis.lines(), "the kernel needs one result for each non-empty line");
  with_keys(input, largest, true, [&]<class Key>(KeyReader<Key> reader) {
    // Short lines, and lines that lie side by side, are searched many at a time.
    const bool abreast = axis.inner == 1 ? axis.length < 32 && axis.outer > 8 : axis.inner >= 8;
    parallel_for(
        axis.lines(), std::max(grain_for(axis.length), abreast ? kBlock / 2 : 1), [&](int64_t line, int64_t end) {
          for (; !abreast && line < end; ++line) {
            const int64_t start = axis.start(line), position = first_least(reader, start, axis.inner, axis.length);
            chosen.write(line, start + position * axis.inner, position);
          }
          while (line < end) {
            const int64_t width =
                std::min({kBlock, end - line, axis.inner == 1 ? kBlock : axis.inner - line % axis.inner});
            const int64_t start = axis.start(line), apart = axis.inner == 1 ? axis.length : 1;
            Key keys[kBlock], best[kBlock];
            int64_t where[kBlock];
            std::fill_n(where, width, 0);
            reader.read(best, start, apart, width);
            for (int64_t at = 1; at < axis.length; ++at) {
              reader.read(keys, start + at * axis.inner, apart, width);
              for (int64_t j = 0; j < width; ++j) {
                where[j] = keys[j] < best[j] ? at : where[j];
                best[j] = std::min(best[j], keys[j]);
              }
            }
            for (int64_t j = 0; j < width; ++j)
              chosen.write(line++, start + j * apart + where[j] * axis.inner, where[j]);
          }
        });
  });
}
RL_UNTYPED_KERNEL(find_extreme);

// At each element, the last largest or smallest one so far.
void scan_extreme(RawInput input, RawOutput values, Dense<int64_t> positions, int64_t dim, bool largest) {
  const Axis axis(input, dim);
  const Chosen chosen(input, values, positions);
  require(positions.numel() == input.numel(), "the kernel needs one result for each element");
  if (input.numel() == 0) return;
  with_keys(input, largest, true, [&]<class Key>(KeyReader<Key> reader) {
    parallel_for(axis.lines(), grain_for(axis.length), [&](int64_t line, int64_t end) {
      const Scratch<Key> keys(axis.length);
      for (; line < end; ++line) {
        const int64_t start = axis.start(line);
        reader.read(keys.data(), start, axis.inner, axis.length);
        for (int64_t at = 0, best = 0; at < axis.length; ++at) {
          if (keys[at] <= keys[best]) best = at;
          chosen.write(start + at * axis.inner, start + best * axis.inner, best);
        }
      }
    });
  });
}
RL_UNTYPED_KERNEL(scan_extreme);

template <class Key>
struct [[gnu::packed, gnu::aligned(4)]] Item {
  Key key;
  uint32_t position;
};

// A short list is sorted by counting, for each item, those that go before it. There is no branch to mispredict.
constexpr int kShortList = 2 * simd::kBytes;

template <class Key>
void sort_short(const Item<Key>* items, Item<Key>* sorted, int count) {
  constexpr int kLanes = simd::kLanes<Key>;
  Key all[kShortList + kLanes];
  simd::Vector<Key> places;
  for (int i = 0; i < kLanes; ++i) places[i] = i, all[count + i] = 0;
  for (int i = 0; i < count; ++i) all[i] = items[i].key;
  for (int first = 0; first < count; first += kLanes, places += kLanes) {
    const int last = std::min(count, first + kLanes);
    const simd::Vector<Key> keys = simd::load(all + first);
    simd::Vector<Key> ranks{};
    for (int j = 0; j < first; ++j) ranks = all[j] <= keys ? ranks + 1 : ranks;
    for (int j = first; j < last; ++j) ranks -= (all[j] < keys) | ((all[j] == keys) & (j < places));
    for (int j = last; j < count; ++j) ranks = all[j] < keys ? ranks + 1 : ranks;
    for (int i = first; i < last; ++i) sorted[ranks[i - first]] = items[i];
  }
}

// The least key, and how many bits the differences from it take.
template <class Key>
std::pair<std::make_unsigned_t<Key>, int> spread_of(const Item<Key>* items, int64_t count) {
  using Bits = std::make_unsigned_t<Key>;
  Key low = items[0].key, high = low;
  for (int64_t i = 0; i < count; ++i) low = std::min(low, Key(items[i].key)), high = std::max(high, Key(items[i].key));
  return {low, std::bit_width(Bits(high) - Bits(low))};
}

// A radix sort over the bits in which the keys differ. It swaps the two buffers so that `items` holds the result.
template <class Key>
void sort_items(Item<Key>*& items, Item<Key>*& spare, int64_t count) {
  if (count <= kShortList) {
    sort_short(items, spare, count);
    return std::swap(items, spare);
  }
  using Bits = std::make_unsigned_t<Key>;
  const auto [low, bits] = spread_of(items, count);
  const int widest = count < 4096 ? 8 : 11;
  const int passes = (bits + widest - 1) / widest;
  for (int pass = 0; pass < passes; ++pass) {
    const int width = (bits + passes - 1) / passes;
    const auto digit = [=, low = low](Item<Key> item) {
      return (Bits(item.key) - low) >> pass * width & ((1 << width) - 1);
    };
    const Item<Key>* from = items;
    Item<Key>* to = spare;
    uint32_t starts[1 << 11];
    std::fill_n(starts, 1 << width, 0);
    for (int64_t i = 0; i < count; ++i) ++starts[digit(from[i])];
    std::exclusive_scan(starts, starts + (1 << width), starts, 0u);
    for (int64_t i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
    std::swap(items, spare);
  }
}

// Appends the keys that are below `bar`, which are expected to be few: eight are passed over at a time.
template <class Key>
Item<Key>* append_below(Item<Key>* to, const Key* keys, int64_t count, Key bar, int64_t position) {
  uint8_t below[kBlock + 8];
  for (int64_t i = 0; i < count; ++i) below[i] = keys[i] < bar;
  std::fill_n(below + count, 8, 0);
  for (int64_t group = 0; group < count; group += 8) {
    for (auto flags = load<uint64_t>(below + group); flags; flags &= flags - 1) {
      const int64_t i = group + std::countr_zero(flags) / 8;
      *to++ = {keys[i], static_cast<uint32_t>(position + i)};
    }
  }
  return to;
}

// The leading elements of each sorted line, as many as `positions` holds. NaN counts as the largest.
void sort_leading(RawInput input, RawOutput values, Dense<int64_t> positions, int64_t dim, bool descending) {
  const Axis axis(input, dim), result(positions, dim);
  const Chosen chosen(input, values, positions);
  const int64_t wanted = result.length;
  require(result.outer == axis.outer && result.inner == axis.inner && wanted <= axis.length, "the results' shape ",
          positions.shape(), " does not suit the input's ", input.shape());
  if (positions.numel() == 0) return;
  require(axis.length <= std::numeric_limits<uint32_t>::max(), "can sort fewer than 2^32 elements, got ", axis.length);
  // Candidates pile up to `limit`. Then the best are kept, and only what beats the last of those is let in.
  const int64_t limit =
      wanted > axis.length / 8 ? axis.length : std::min(axis.length, std::max<int64_t>(2 * wanted, 16));
  with_keys(input, descending, descending, [&]<class Key>(KeyReader<Key> reader) {
    parallel_for(axis.lines(), grain_for(axis.length + 8 * limit), [&](int64_t line, int64_t end) {
      const Scratch<Item<Key>> buffers(2 * (limit + kBlock));
      Item<Key>*items = buffers.data(), *spare = items + limit + kBlock;
      for (; line < end; ++line) {
        const int64_t start = axis.start(line), result_start = result.start(line);
        int64_t count = 0;
        Key keys[kBlock], bar = 0;
        for (int64_t at = 0, size; at < axis.length; at += size) {
          size = std::min({kBlock, axis.length - at, at < limit ? limit - at : 3 * at});
          reader.read(keys, start + at * axis.inner, axis.inner, size);
          if (at < limit)
            for (int64_t i = 0; i < size; ++i) items[count++] = {keys[i], static_cast<uint32_t>(at + i)};
          else
            count = append_below(items + count, keys, size, bar, at) - items;
          if (count < limit || at + size == axis.length) continue;
          sort_items(items, spare, std::exchange(count, wanted));
          bar = items[wanted - 1].key;
        }
        sort_items(items, spare, count);
        for (int64_t i = 0; i < wanted; ++i)
          chosen.write(result_start + i * axis.inner, start + items[i].position * axis.inner, items[i].position);
      }
    });
  });
}
RL_UNTYPED_KERNEL(sort_leading);

// The item at `rank` in sorted order. Each round keeps only those that share their leading differing bits with it.
template <class Key>
Item<Key> select_item(Item<Key>* items, int64_t count, int64_t rank) {
  using Bits = std::make_unsigned_t<Key>;
  while (count > kShortList) {
    const auto [low, bits] = spread_of(items, count);
    if (!bits) return items[rank];
    const auto digit = [low = low, shift = std::max(bits - 8, 0)](Item<Key> item) {
      return (Bits(item.key) - low) >> shift;
    };
    uint32_t counts[256] = {};
    for (int64_t i = 0; i < count; ++i) ++counts[digit(items[i])];
    Bits chosen = 0;
    while (rank >= counts[chosen]) rank -= counts[chosen++];
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Item<Key> item = items[i];
      items[kept] = item;
      kept += digit(item) == chosen;
    }
    count = kept;
  }
  Item<Key> sorted[kShortList];
  sort_short(items, sorted, count);
  return sorted[rank];
}

// The lower middle element of each line or, unless NaN is skipped, its first NaN.
void find_middle(RawInput input, RawOutput values, Dense<int64_t> positions, int64_t dim, bool skip_nan) {
  const Axis axis(input, dim);
  const Chosen chosen(input, values, positions);
  require(axis.length > 0 && positions.numel() == axis.lines(), "the kernel needs one result for each non-empty line");
  require(axis.length <= std::numeric_limits<uint32_t>::max(), "can rank fewer than 2^32 elements, got ", axis.length);
  with_keys(input, false, false, [&]<class Key>(KeyReader<Key> reader) {
    parallel_for(axis.lines(), grain_for(4 * axis.length), [&](int64_t line, int64_t end) {
      const Scratch<Item<Key>> items(axis.length);
      for (; line < end; ++line) {
        int64_t start = axis.start(line), numbers = axis.length;
        for (int64_t at = 0; at < axis.length; at += kBlock) {
          Key keys[kBlock];
          const int64_t size = std::min(kBlock, axis.length - at);
          reader.read(keys, start + at * axis.inner, axis.inner, size);
          if (input.type >= ScalarType::Float16) numbers -= std::count(keys, keys + size, reader.nan);
          for (int64_t i = 0; i < size; ++i) items[at + i] = {keys[i], static_cast<uint32_t>(at + i)};
        }
        const int64_t counted = skip_nan && numbers ? numbers : axis.length;
        const int64_t rank = skip_nan || numbers == axis.length ? (counted - 1) / 2 : numbers;
        const int64_t position = select_item(items.data(), axis.length, rank).position;
        chosen.write(line, start + position * axis.inner, position);
      }
    });
  });
}
RL_UNTYPED_KERNEL(find_middle);

// For each value, how many of its row of `sorted` are below it or, with `right`, not above it. NaN is the largest.
template <class T>
void search_sorted(Dense<const T> sorted, Dense<const T> values, Dense<int64_t> out, int64_t rows, bool right) {
  require(out.numel() == values.numel(), "the kernel needs one result for each value");
  if (out.numel() == 0) return;
  require(rows > 0 && out.numel() % rows == 0, "the kernel needs as many values for each row");
  const int64_t length = sorted.numel() / rows, each = out.numel() / rows;
  const auto below = [](T a, T b) { return (a < b) | ((b != b) & (a == a)); };
  parallel_for(out.numel(), grain_for(16), [&](int64_t first, int64_t end) {
    // Many searches take each step together, so that their reads overlap.
    for (int64_t last; first < end; first = last) {
      last = std::min({end, first + kBlock, (first / each + 1) * each});
      const T* row = sorted.items() + first / each * length;
      std::fill(&out[first], &out[last], 0);
      for (int64_t left = length; left > 0; left /= 2) {
#pragma omp simd
        for (int64_t i = first; i < last; ++i) {
          const T probe = row[out[i] + (left - 1) / 2];
          out[i] += (left + 1) / 2 & -int64_t(right ? !below(values[i], probe) : below(probe, values[i]));
        }
      }
    }
  });
}
RL_KERNEL(search_sorted, Reals);

// For each of `units`, in [0, 1), the position at which the running total of its row of weights passes that share.
template <class T>
void pick_by_weight(Dense<const T> weights, Dense<const double> units, Dense<int64_t> out) {
  require(out.ndim && weights.ndim && out.numel() && weights.numel() && out.numel() == units.numel() &&
              out.numel() / out.size(-1) == weights.numel() / weights.size(-1),
          "the kernel needs a row of units for each row of weights");
  const int64_t length = weights.size(-1), each = out.size(-1);
  std::atomic<bool> valid = true;
  parallel_for(out.numel() / each, grain_for(length + 16 * each), [&](int64_t row, int64_t end) {
    const Scratch<double> totals(length);
    for (; row < end; ++row) {
      const T* weight = &weights[row * length];
      double total = 0;
      T least = 0;
      for (int64_t i = 0; i < length; ++i) totals[i] = total += weight[i], least = std::min(least, weight[i]);
      if (!(least >= 0 && total > 0 && std::isfinite(total))) return valid.store(false);
      for (int64_t i = row * each; i < (row + 1) * each; ++i) {
        const double share = units[i];
        const auto passed = [=](double running) { return running / total <= share; };
        out[i] = std::partition_point(totals.data(), totals.data() + length - 1, passed) - totals.data();
      }
    }
  });
  require(valid.load(), "expected finite weights that are not negative, and a positive weight in every row");
}
RL_KERNEL(pick_by_weight, Floats);

}  // namespace
}  // namespace rushlight::cpu
