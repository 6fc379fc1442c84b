// Normalisation. Each set of elements that shares a mean is measured and then scaled while it is still in cache.
// The row kernels serve layer and RMS norm, and the channel kernels batch, group and instance norm.
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/lines.h"

namespace rushlight::cpu {
namespace {

// Normalised elements are (x - mean) * scale.
template <class T>
struct Moments {
  // Unless the lines are to be centred, their mean is taken to be zero.
  template <class Lines>
  [[gnu::flatten]] void measure(Lines lines, const T* x, bool centred, int64_t pieces = 1, int64_t apart = 0) {
    const T size = pieces * lines.length;
    // Measuring from an element means that a large offset costs no digits, and that a constant is its own mean.
    for (int slot = 0; slot < lines.slots; ++slot) mean[slot] = centred ? lines.first(x, slot) : simd::Vector<T>{};
    const auto deviation = [&](Step<T> at) { return at(x) - at(mean); };
    if (centred) {
      const Slots<T> sums = lines.sum(deviation, pieces, apart);
      for (int slot = 0; slot < lines.slots; ++slot) mean[slot] += sums[slot] / size;
    }
    const Slots<T> squares = lines.sum([&](Step<T> at) { return deviation(at) * deviation(at); }, pieces, apart);
    for (int slot = 0; slot < lines.slots; ++slot) set_variance(slot, squares[slot] / size);
  }

  template <class Lines>
  void read(Lines lines, const T* means, const T* variances) {
    for (int slot = 0; slot < lines.slots; ++slot) {
      mean[slot] = lines.get(means, slot);
      set_variance(slot, lines.get(variances, slot));
    }
  }

  template <class Lines>
  void write(Lines lines, T* means, T* variances) const {
    for (int slot = 0; slot < lines.slots; ++slot) {
      lines.put(means, slot, mean[slot]);
      lines.put(variances, slot, variance[slot]);
    }
  }

  void set_variance(int slot, simd::Vector<T> value) {
    variance[slot] = value;
    scale[slot] = 1 / by_lane(value + eps, [](T x) { return std::sqrt(x); });
  }

  simd::Vector<T> normalised(Step<T> at, const T* x) const { return (at(x) - at(mean)) * at(scale); }

  explicit Moments(T eps) : eps(eps) {}

  T eps;
  Slots<T> mean, variance, scale;
};

// Whether each of the operands that were given has `count` elements.
template <class... Operands>
bool sized(int64_t count, const Operands&... operands) {
  return ((!operands || operands.numel() == count) && ...);
}

template <class T>
void row_norm(Dense<T> out, Dense<const T> input, Dense<const T> weight, Dense<const T> bias, int64_t width,
              bool centred, double eps) {
  if (input.numel() == 0) return;
  require(width > 0 && input.numel() % width == 0 && sized(input.numel(), out) && sized(width, weight, bias),
          "the operands' sizes disagree");
  Rows<T>::in_parallel(input.numel() / width, width, [&](Rows<T> rows, int64_t first) __attribute__((flatten)) {
    T* to = &out[first * width];
    const T *x = &input[first * width], *w = weight.items(), *b = bias.items();
    Moments<T> moments(eps);
    moments.measure(rows, x, centred);
    rows.each([&, next = rows.next(x)](Step<T> at) {
      at.prefetch(next);
      auto y = moments.normalised(at, x);
      if (w) y *= at.in_first_row()(w);
      at.store(to, b ? y + at.in_first_row()(b) : y);
    });
  });
}
RL_KERNEL(row_norm, Floats);

// `sums` is [blocks, 2, width]: each block of rows gets its own share of the weight's and the bias's gradient.
// The moments are measured again, which costs less than saving them: the rows have to be read anyway.
template <class T>
void row_norm_backward(Dense<T> sums, Dense<T> out, Dense<const T> grad, Dense<const T> input, Dense<const T> weight,
                       int64_t width, bool centred, double eps) {
  if (sums.numel() == 0) return;
  require(width > 0 && input.numel() % width == 0 && sums.numel() % (2 * width) == 0 &&
              sized(input.numel(), out, grad) && sized(width, weight),
          "the operands' sizes disagree");
  const auto add_rows = [&](Rows<T> rows, int64_t first, T* weight_sums, T* bias_sums) __attribute__((flatten)) {
    T* to = &out[first * width];
    const T *x = &input[first * width], *g = &grad[first * width], *w = weight.items();
    Moments<T> moments(eps);
    moments.measure(rows, x, centred);
    const auto weighted = [=](Step<T> at) { return w ? at(g) * at.in_first_row()(w) : at(g); };
    const Slots<T> totals = rows.sum(weighted);
    const Slots<T> products = rows.sum([&](Step<T> at) { return weighted(at) * moments.normalised(at, x); });
    const T share = T(1) / width;
    rows.each([&](Step<T> at) {
      const auto y = moments.normalised(at, x), incoming = at(g);
      const auto common = centred ? at(totals) + y * at(products) : y * at(products);
      at.store(to, (weighted(at) - common * share) * at(moments.scale));
      const Step<T> column = at.in_first_row();
      column.store(weight_sums, column(weight_sums) + incoming * y);
      column.store(bias_sums, column(bias_sums) + incoming);
    });
  };
  const int64_t count = input.numel() / width, blocks = sums.numel() / (2 * width), each = ceil_div(count, blocks);
  parallel_for(blocks, grain_for(4 * each * width), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      T* own = &sums[block * 2 * width];
      std::fill_n(own, 2 * width, 0);
      Rows<T>::batches(block * each, std::min(count, (block + 1) * each), width,
                       [&](Rows<T> rows, int64_t first) { add_rows(rows, first, own, own + width); });
    }
  });
}
RL_KERNEL(row_norm_backward, Floats);

// The moments of each column in a batch of matrices, which is how the channels of channels-last images lie.
template <class T>
void column_moments(Dense<T> mean, Dense<T> variance, Dense<const T> input) {
  require(input.ndim == 3 && input.numel() && sized(input.size(0) * input.size(2), mean, variance),
          "the operands' sizes disagree");
  const int64_t length = input.size(1), pitch = input.size(2);
  Columns<T>::in_parallel(input.size(0), length, pitch, [&](Columns<T> columns, int64_t matrix, int64_t first) {
    Moments<T> moments(0);
    moments.measure(columns, &input[matrix * length * pitch + first], true);
    moments.write(columns, &mean[matrix * pitch + first], &variance[matrix * pitch + first]);
  });
}
RL_KERNEL(column_moments, Floats);

// Lines whose moments are the `index`th on. Each is in `pieces`, `apart` from `offset` on, which are the channels of
// one sample's group, or else the samples of one channel.
struct Slab {
  int64_t index, offset, pieces, apart, channel;
};

// A tensor taken as [batch, channels, inner]. With `groups`, each sample has that many means, for adjacent channels;
// with none, each channel has one for the whole batch.
struct Channels {
  Channels(const Operand& input, int64_t groups) : groups(groups) {
    require(input.ndim >= 2 && input.numel() > 0, "expected a batch, channels and some elements");
    batch = input.size(0), channels = input.size(1), inner = product(input.shape().subspan(2));
    require(groups == 0 || (groups > 0 && channels % groups == 0), "the groups must divide the channels");
  }

  int64_t means() const { return groups ? batch * groups : channels; }

  // Calls `body(lines, slab)` until all is covered.
  template <class T, class Body>
  void each(Body body) const {
    if (!groups && inner == 1)
      return Columns<T>::in_parallel(1, batch, channels, [&](Columns<T> columns, int64_t, int64_t first) {
        body(columns, Slab{first, first, 1, 0, first});
      });
    const int64_t pieces = groups ? channels / groups : batch;
    parallel_for(means(), grain_for(2 * pieces * (inner + simd::kLanes<T>)), [&](int64_t begin, int64_t end) {
      if (!groups)
        return Rows<T>::batches(begin, end, inner, [&](Rows<T> rows, int64_t first) {
          body(rows, Slab{first, first * inner, pieces, channels * inner, first});
        });
      for (int64_t i = begin; i < end; ++i)
        body(Rows<T>{inner, 1}, Slab{i, i * pieces * inner, pieces, inner, i % groups * pieces});
    });
  }

  int64_t batch, channels, inner, groups;
};

// Fills `mean` and `variance` with the moments that it used: the given ones, or else the input's own.
template <class T>
void channel_norm(Dense<T> out, Dense<T> mean, Dense<T> variance, Dense<const T> input, Dense<const T> weight,
                  Dense<const T> bias, Dense<const T> given_mean, Dense<const T> given_variance, int64_t groups,
                  double eps) {
  const Channels layout(input, groups);
  require(sized(input.numel(), out) && sized(layout.means(), mean, variance, given_mean, given_variance) &&
              sized(layout.channels, weight, bias),
          "the operands' sizes disagree");
  layout.each<T>([&](auto lines, Slab slab) __attribute__((flatten)) {
    Moments<T> moments(eps);
    if (given_mean && given_variance)
      moments.read(lines, &given_mean[slab.index], &given_variance[slab.index]);
    else
      moments.measure(lines, &input[slab.offset], true, slab.pieces, slab.apart);
    moments.write(lines, &mean[slab.index], &variance[slab.index]);
    for (int64_t piece = 0; piece < slab.pieces; ++piece) {
      const int64_t start = slab.offset + piece * slab.apart, channel = slab.channel + (groups ? piece : 0);
      Slots<T> gain, shift;
      for (int slot = 0; slot < lines.slots; ++slot) {
        gain[slot] = weight ? moments.scale[slot] * lines.get(&weight[channel], slot) : moments.scale[slot];
        shift[slot] = bias ? lines.get(&bias[channel], slot) : simd::Vector<T>{};
      }
      lines.each([&, to = &out[start], x = &input[start]](Step<T> at) {
        at.store(to, simd::fma(at(x) - at(moments.mean), at(gain), at(shift)));
      });
    }
  });
}
RL_KERNEL(channel_norm, Floats);

// `sums` is [batch, 2, channels], each sample's share of the weight's and the bias's gradient; or, if there are no
// groups, [1, 2, channels]. The input has a part in the moments only if they were `measured`.
template <class T>
void channel_norm_backward(Dense<T> sums, Dense<T> out, Dense<const T> grad, Dense<const T> input,
                           Dense<const T> weight, Dense<const T> mean, Dense<const T> variance, int64_t groups,
                           bool measured, double eps) {
  const Channels layout(input, groups);
  require(sized(input.numel(), out, grad) && sized(layout.means(), mean, variance) && sized(layout.channels, weight) &&
              sized((groups ? layout.batch : 1) * 2 * layout.channels, sums),
          "the operands' sizes disagree");
  layout.each<T>([&](auto lines, Slab slab) __attribute__((flatten)) {
    Moments<T> moments(eps);
    moments.read(lines, &mean[slab.index], &variance[slab.index]);
    const auto gain_of = [&](int64_t channel, int slot) {
      return weight ? moments.scale[slot] * lines.get(&weight[channel], slot) : moments.scale[slot];
    };
    T* own = &sums[groups ? slab.index / groups * 2 * layout.channels : 0];
    const int64_t channel_pieces = groups ? 1 : slab.pieces;
    const T share = T(1) / (slab.pieces * lines.length);
    Slots<T> level, slope, gain;
    for (int slot = 0; slot < lines.slots; ++slot) level[slot] = slope[slot] = simd::Vector<T>{};
    for (int64_t piece = 0; piece < slab.pieces; piece += channel_pieces) {
      const int64_t start = slab.offset + piece * slab.apart, channel = slab.channel + piece;
      const T *x = &input[start], *g = &grad[start];
      const Slots<T> products =
          lines.sum([&](Step<T> at) { return at(g) * moments.normalised(at, x); }, channel_pieces, slab.apart);
      const Slots<T> totals = lines.sum([=](Step<T> at) { return at(g); }, channel_pieces, slab.apart);
      for (int slot = 0; slot < lines.slots; ++slot) {
        lines.put(own + channel, slot, products[slot]);
        lines.put(own + layout.channels + channel, slot, totals[slot]);
        level[slot] += gain_of(channel, slot) * totals[slot] * share;
        slope[slot] += gain_of(channel, slot) * products[slot] * share;
      }
    }
    for (int64_t piece = 0; piece < slab.pieces; ++piece) {
      const int64_t start = slab.offset + piece * slab.apart, channel = slab.channel + (groups ? piece : 0);
      for (int slot = 0; slot < lines.slots; ++slot) gain[slot] = gain_of(channel, slot);
      lines.each([&, measured, to = &out[start], x = &input[start], g = &grad[start]](Step<T> at) {
        const auto direct = at(g) * at(gain);
        at.store(to, measured ? direct - at(level) - moments.normalised(at, x) * at(slope) : direct);
      });
    }
  });
}
RL_KERNEL(channel_norm_backward, Floats);

}  // namespace
}  // namespace rushlight::cpu
