// Convolution in which each channel has one filter of its own, and its gradients. There is no sum over channels to make
// a matrix product of, so here the channels take the vector lanes, over a padded copy of their pixels.
//
// The arguments are those of the kernels in convolution.cpp, but images and maps may also lie channels last.
#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/patches.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

using namespace gemm;
using simd::kLanes;
using Triple = Walk::Triple;

constexpr int kTogether = 8;  // positions
constexpr int kAhead = 1024;  // elements

// One image, one vector's width of channels, and the working memory for them.
template <class T>
class Filters {
 public:
  using Vector = simd::Vector<T>;

  Filters(const Walk& walk, const Triple& padded)
      : walk_(walk),
        padded_(padded),
        count_(round_up(walk.positions(), kTogether)),
        memory_(2 * product(padded) + count_ + walk.taps()),
        offsets_(count_ + walk.taps()),
        pixels(memory_.data()),
        maps(pixels + 2 * product(padded)),
        weights(maps + count_) {
    // The positions that only fill the last group walk over a spare image of zeros.
    std::fill_n(offsets_.data(), count_, product(padded));
    list_offsets(offsets_.data(), walk.grid, walk.stride);
    list_offsets(&offsets_[count_], walk.kernel, walk.dilation);
    std::fill_n(pixels, product(padded) + offsets_[count_ + walk.taps() - 1] + 1, Vector{});
    std::fill_n(maps, count_ + walk.taps(), Vector{});
  }

  void select(int64_t image, int64_t channel, int64_t channels) {
    image_ = image, channel_ = channel, lanes_ = channels;
  }
  void clear_pixels(Vector value) { std::fill_n(pixels, product(padded_), value); }

  // Each of these copies in from a tensor of const elements, and out to any other.
  template <class Item>
  void move_pixels(const Strided<Item>& tensor) {
    const auto& [size, padding] = std::tie(walk_.image, walk_.padding);
    for (int64_t z = 0; z < size[0]; ++z)
      for (int64_t y = 0; y < size[1]; ++y)
        move(pixels + ((z + padding[0]) * padded_[1] + y + padding[1]) * padded_[2] + padding[2], tensor,
             (z * size[1] + y) * size[2], size[2]);
  }
  template <class Item>
  void move_maps(const Strided<Item>& tensor) {
    move(maps, tensor, 0, walk_.positions());
  }
  template <class Item>
  void move_weights(Item* all) {
    move(weights, all + channel_ * walk_.taps(), 1, walk_.taps(), walk_.taps());
  }
  Vector own(const Dense<const T>& bias) const { return bias ? simd::load_partial(&bias[channel_], lanes_) : Vector{}; }

  // Calls `step(map, weight, pixel)` for every position and tap. Only if `writes_maps` may it change the first.
  template <bool writes_maps, class Step>
  void sweep(Step step) {
    const int64_t taps = walk_.taps(), *tap_offsets = &offsets_[count_];
    for (int64_t first = 0; first < count_; first += kTogether) {
      Vector values[kTogether], *corners[kTogether];
      RL_UNROLL for (int i = 0; i < kTogether; ++i) values[i] = maps[first + i],
                                                    corners[i] = pixels + offsets_[first + i];
      for (int64_t tap = 0; tap < taps; ++tap) {
        Vector weight = weights[tap];
        const int64_t offset = tap_offsets[tap];
        RL_UNROLL for (int i = 0; i < kTogether; ++i) step(values[i], weight, corners[i][offset]);
        if (!writes_maps) weights[tap] = weight;
      }
      RL_UNROLL for (int i = 0; i < kTogether; ++i) if (writes_maps) maps[first + i] = values[i];
    }
  }

 private:
  void list_offsets(int64_t* to, const Triple& counts, const Triple& steps) const {
    for (int64_t z = 0; z < counts[0]; ++z)
      for (int64_t y = 0; y < counts[1]; ++y)
        for (int64_t x = 0; x < counts[2]; ++x)
          *to++ = (z * steps[0] * padded_[1] + y * steps[1]) * padded_[2] + x * steps[2];
  }

  template <class Item>
  void move(Vector* vectors, Item* items, int64_t step, int64_t channel_step, int64_t count) {
    const Rows<T> rows{reinterpret_cast<T*>(vectors), kLanes<T>};
    if constexpr (std::is_const_v<Item>)
      copy(rows, {items, step, channel_step}, count, lanes_);
    else if (step == 1)
      copy<T>({items, channel_step}, Matrix(rows).transposed(), lanes_, count);
    else
      copy<T>({items, step}, rows, count, lanes_);
  }

  template <class Item>
  void move(Vector* vectors, const Strided<Item>& tensor, int64_t first, int64_t count) {
    const int64_t channels = tensor.size(1), plane = product(tensor.shape().subspan(2));
    const bool last = tensor.stride(1) == 1;
    const int64_t step = last ? channels : 1, channel_step = last ? 1 : plane;
    move(vectors, &tensor[image_ * channels * plane + channel_ * channel_step + first * step], step, channel_step,
         count);
  }

  const Walk& walk_;
  Triple padded_;
  int64_t count_, image_ = 0, channel_ = 0, lanes_ = 0;
  Scratch<Vector> memory_;
  Scratch<int64_t> offsets_;

 public:
  Vector *const pixels, *const maps, *const weights;
};

// Calls `body(filters, image)` for each image and vector of channels. Images and maps are dense.
template <class T, class Body>
void for_filters(const Walk& walk, const Operand& images, const Operand& maps, int64_t weights, Body body) {
  const int64_t channels = images.size(1), vectors = ceil_div(channels, kLanes<T>);
  require(maps.size(0) == images.size(0) && maps.size(1) == channels && weights == channels * walk.taps(),
          "expected one filter for each channel of ", images.shape());
  Triple padded;
  for (int dim = 0; dim < 3; ++dim) {
    const int64_t reach = (walk.grid[dim] - 1) * walk.stride[dim] + (walk.kernel[dim] - 1) * walk.dilation[dim] + 1;
    padded[dim] = std::max(reach, walk.padding[dim] + walk.image[dim]);
  }
  parallel_for(images.size(0) * vectors, grain_for(walk.positions() * (walk.taps() + 16)),
               [&](int64_t begin, int64_t end) {
                 Filters<T> filters(walk, padded);
                 for (int64_t unit = begin; unit < end; ++unit) {
                   const int64_t channel = unit % vectors * kLanes<T>;
                   filters.select(unit / vectors, channel, std::min<int64_t>(kLanes<T>, channels - channel));
                   body(filters, unit / vectors);
                 }
               });
}

template <class T>
void depthwise_convolve(Strided<T> maps, Strided<const T> images, Dense<const T> weights, Dense<const T> bias,
                        Ints stride, Ints padding, Ints dilation) {
  const Walk walk(images.shape(), weights.shape(), maps.shape(), stride, padding, dilation);
  for_filters<T>(walk, images, maps, weights.numel(), [&](Filters<T>& filters, int64_t) {
    filters.move_pixels(images);
    filters.move_weights(weights.items());
    std::fill_n(filters.maps, walk.positions(), filters.own(bias));
    filters.template sweep<true>([](auto& map, auto weight, auto pixel) { map = simd::fma(weight, pixel, map); });
    filters.move_maps(maps);
  });
}
RL_KERNEL(depthwise_convolve, Floats);

template <class T>
void depthwise_convolve_transposed(Strided<T> images, Strided<const T> maps, Dense<const T> weights,
                                   Dense<const T> bias, Ints stride, Ints padding, Ints dilation) {
  const Walk walk(images.shape(), weights.shape(), maps.shape(), stride, padding, dilation);
  for_filters<T>(walk, images, maps, weights.numel(), [&](Filters<T>& filters, int64_t) {
    filters.move_maps(maps);
    filters.move_weights(weights.items());
    filters.clear_pixels(filters.own(bias));
    filters.template sweep<false>([](auto map, auto weight, auto& pixel) { pixel = simd::fma(weight, map, pixel); });
    filters.move_pixels(images);
  });
}
RL_KERNEL(depthwise_convolve_transposed, Floats);

// `partial` has an entry for each image.
template <class T>
void depthwise_correlate(Dense<T> partial, Strided<const T> images, Strided<const T> maps, Ints stride, Ints padding,
                         Ints dilation) {
  const Walk walk(images.shape(), partial.shape().subspan(1), maps.shape(), stride, padding, dilation);
  const int64_t weights = partial.numel() / images.size(0);
  for_filters<T>(walk, images, maps, weights, [&](Filters<T>& filters, int64_t image) {
    filters.move_pixels(images);
    filters.move_maps(maps);
    std::fill_n(filters.weights, walk.taps(), simd::Vector<T>{});
    filters.template sweep<false>([](auto map, auto& weight, auto pixel) { weight = simd::fma(map, pixel, weight); });
    filters.move_weights(&partial[image * weights]);
  });
}
RL_KERNEL(depthwise_correlate, Floats);

// Small filters over channels that lie last are bound by memory, so this goes through it once, in order and with no
// copy. `filters` has a row for each tap. It is read to make the maps, or else has zeros for each image, and gains.
template <bool makes_maps, class T, class Map, class Filter>
void sweep_in_place(const Walk& walk, const Strided<const T>& images, Map* maps, Filter* filters, const T* bias) {
  const int64_t channels = images.size(-1), lines = walk.grid[0] * walk.grid[1], unit = makes_maps ? 1 : lines;
  const int64_t cost = unit * walk.grid[2] * channels;
  parallel_for(images.size(0) * lines / unit, grain_for(cost), [&, channels](int64_t begin, int64_t end) {
    const auto [size, grid, kernel, stride, padding, dilation, image_pitch] = walk;
    const Scratch<std::pair<const T*, Filter*>> taps(walk.taps());
    const int64_t sizes[] = {images.size(0), grid[0], grid[1], grid[2]};
    Odometer<0> position(sizes, {}, begin * unit * grid[2]);
    for (int64_t at = begin * unit * grid[2]; at < end * unit * grid[2]; ++at, position.advance()) {
      const int64_t image = position.position(0);
      const auto pixel = [&, stride = stride, padding = padding, dilation = dilation](int dim, int64_t tap) {
        return uint64_t(position.position(dim + 1) * stride[dim] - padding[dim] + tap * dilation[dim]);
      };
      Filter* filter = filters + (makes_maps ? 0 : image * walk.taps() * channels);
      int64_t count = 0;
      for (int64_t i = 0; i < kernel[0]; ++i)
        for (int64_t j = 0; j < kernel[1]; ++j)
          for (int64_t k = 0; k < kernel[2]; ++k, filter += channels)
            if (uint64_t z = pixel(0, i), y = pixel(1, j), x = pixel(2, k);
                z < uint64_t(size[0]) && y < uint64_t(size[1]) && x < uint64_t(size[2]))
              taps[count++] = {&images[image * image_pitch + ((z * size[1] + y) * size[2] + x) * channels], filter};
      const T* start = makes_maps ? bias : maps + at * channels;
      const auto sweep = [&]<int width>(int64_t first, int lanes) __attribute__((always_inline)) {
        const auto read = [=](const T* row, int i) {
          return width > 1 ? simd::load(row + first + i * lanes) : simd::load_partial(row + first, lanes);
        };
        simd::Vector<T> sums[width];
        RL_UNROLL for (int i = 0; i < width; ++i) {
          if (count) simd::prefetch(taps[count - 1].first + first + i * lanes + kAhead);
          simd::prefetch(maps + at * channels + first + i * lanes + kAhead);
          sums[i] = start ? read(start, i) : simd::Vector<T>{};
        }
        for (auto [pixels, weights] : std::span(taps.data(), count)) {
          RL_UNROLL for (int i = 0; i < width; ++i) {
            if constexpr (makes_maps)
              sums[i] = simd::fma(read(weights, i), read(pixels, i), sums[i]);
            else
              simd::store_partial(weights + first + i * lanes, simd::fma(sums[i], read(pixels, i), read(weights, i)),
                                  lanes);
          }
        }
        if constexpr (makes_maps)
          RL_UNROLL for (int i = 0; i < width; ++i)
              simd::store_partial(maps + at * channels + first + i * lanes, sums[i], lanes);
      };
      int64_t first = 0;
      for (; first + 4 * kLanes<T> <= channels; first += 4 * kLanes<T>) sweep.template operator()<4>(first, kLanes<T>);
      for (; first < channels; first += kLanes<T>)
        sweep.template operator()<1>(first, std::min<int64_t>(kLanes<T>, channels - first));
    }
  });
}

// The tensors have their channels as the last dimension; the shapes are the usual ones.
template <class T>
void convolve_channels_last(Dense<T> maps, Dense<const T> images, Dense<const T> filters, Dense<const T> bias,
                            Ints image_shape, Ints weight_shape, Ints map_shape, Ints stride, Ints padding,
                            Ints dilation) {
  const Walk walk(image_shape, weight_shape, map_shape, stride, padding, dilation);
  sweep_in_place<true>(walk, images, maps.items(), filters.items(), bias ? bias.items() : nullptr);
}
RL_KERNEL(convolve_channels_last, Floats);

template <class T>
void correlate_channels_last(Dense<T> filters, Dense<const T> images, Dense<const T> maps, Ints image_shape,
                             Ints weight_shape, Ints map_shape, Ints stride, Ints padding, Ints dilation) {
  const Walk walk(image_shape, weight_shape, map_shape, stride, padding, dilation);
  sweep_in_place<false, T>(walk, images, maps.items(), filters.items(), nullptr);
}
RL_KERNEL(correlate_channels_last, Floats);

}  // namespace
}  // namespace rushlight::cpu
