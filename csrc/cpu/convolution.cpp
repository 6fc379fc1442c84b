// Convolution and its two gradients, as matrix products with a block of patches at a time.
//
// The three kernels relate the same three tensors, and each computes one from the other two: images
// [batch, channels, ...], weights [features, channels of a group, ...] and maps [batch, features, ...].
// All are contiguous. Halves are widened a block at a time, and their sums are rounded once, when they are finished.
#include <numeric>

#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/patches.h"
#include "cpu/scratch.h"
#include "cpu/winograd.h"

namespace rushlight::cpu {
namespace {

using namespace gemm;
using simd::kLanes;

// The columns for some positions in one image, or for all the positions in some images.
struct Block {
  int64_t columns() const { return images * positions; }

  int64_t image, images, position, positions;
};

// Cuts a batch into blocks of about `width` columns. Those that differ only in their image are neighbours.
class Blocks {
 public:
  Blocks(int64_t batch, int64_t positions, int64_t width, int64_t unit)
      : batch_(batch),
        positions_(positions),
        images_(gemm::even_part(batch, width / positions)),
        span_(std::min(positions, gemm::even_part(positions, width, unit))) {}

  int64_t bands() const { return ceil_div(batch_, images_); }
  int64_t count() const { return bands() * ceil_div(positions_, span_); }
  int64_t images() const { return images_; }
  int64_t width() const { return images_ * span_; }
  Block operator[](int64_t index) const {
    const int64_t image = index % bands() * images_, position = index / bands() * span_;
    return {image, std::min(images_, batch_ - image), position, std::min(span_, positions_ - position)};
  }

 private:
  int64_t batch_, positions_, images_, span_;
};

// The channels of the images whose patches are held at once: some of one group's, or all those of a few small groups.
struct Slab {
  int64_t group, groups, channel, channels;
};

template <class T>
void require_dense(std::initializer_list<Operand> tensors) {
  for (const Operand& tensor : tensors) {
    const bool half = tensor.type == ScalarType::Float16 || tensor.type == ScalarType::BFloat16;
    bool dense = (half ? ScalarType::Float32 : tensor.type) == scalar_type_of<T>();
    for (int64_t dim = tensor.ndim - 1, step = 1; dim >= 0; step *= tensor.size(dim--))
      dense &= tensor.size(dim) == 1 || tensor.stride(dim) == step;
    require(dense, "expected contiguous tensors that compute in one dtype");
  }
}

// Channels and features are counted for one group.
template <class T>
struct Layer {
  // A slab has about `most_rows` rows of patches, and its channels are a multiple of `unit` where they can be.
  Layer(const Walk& walk, Ints images, Ints weights, Ints maps, int64_t most_rows, int64_t unit)
      : walk(walk),
        batch(images[0]),
        channels(weights[1]),
        groups(images[1] / channels),
        features(maps[1] / groups),
        taps(walk.taps()),
        positions(walk.positions()),
        slab_channels(std::min(channels, even_part(channels, most_rows / taps, unit))),
        slab_groups(slab_channels < channels ? 1 : std::clamp<int64_t>(8 / channels, 1, groups)),
        slab_rows(slab_groups * slab_channels * taps),
        slabs_per_group(ceil_div(channels, slab_channels)),
        slabs(slabs_per_group * ceil_div(groups, slab_groups)) {
    require(maps[0] == batch && groups * channels == images[1] && groups * features == weights[0], "weights of shape ",
            weights, " do not take ", images, " to ", maps);
  }

  Slab slab(int64_t index) const {
    const int64_t group = index / slabs_per_group * slab_groups, channel = index % slabs_per_group * slab_channels;
    return {group, std::min(slab_groups, groups - group), channel, std::min(slab_channels, channels - channel)};
  }

  // The blocks for which that many rows fit the cache, beside the runs, which grow with the taps.
  Blocks blocks(int64_t rows) const {
    const int64_t widest = std::clamp<int64_t>(2304 / taps, 256, 1024);
    return {batch, positions, std::clamp<int64_t>(block_bytes() / sizeof(T) / rows, kPanel<T>, widest), kPanel<T>};
  }

  // Each of these has a row for each channel or feature.
  Matrix in_images(const Operand& images, const Block& block, const Slab& slab, int64_t image = 0) const {
    return rows_of(images, (block.image + image) * walk.image_pitch, walk.pixels())
        .from(slab.group * channels + slab.channel, 0);
  }
  Matrix in_maps(const Operand& maps, const Block& block, int64_t group, int64_t image = 0) const {
    return rows_of(maps, ((block.image + image) * groups + group) * features * positions + block.position, positions);
  }
  Matrix in_weights(const Operand& weights, int64_t group, int64_t channel) const {
    return rows_of(weights, (group * features * channels + channel) * taps, channels * taps);
  }

  // A block of the maps as one matrix, with a row for each feature: in `buffer` if it spans images or is of halves.
  Rows<const T> joined(const Operand& maps, const Block& block, int64_t group, T* buffer) const {
    if (block.images == 1 && maps.type == scalar_type_of<T>()) return in_place<T>(in_maps(maps, block, group));
    for (int64_t image = 0; image < block.images; ++image)
      copy<T>({buffer + image * positions, block.columns()}, in_maps(maps, block, group, image), features,
              block.positions);
    return {buffer, block.columns()};
  }

  const Walk& walk;
  int64_t batch, channels, groups, features, taps, positions;
  int64_t slab_channels, slab_groups, slab_rows, slabs_per_group, slabs;
};

template <class T>
void convolve(RawOutput maps, RawInput images, RawInput weights, Dense<const T> bias, Ints stride, Ints padding,
              Ints dilation) {
  const Walk walk(images.shape(), weights.shape(), maps.shape(), stride, padding, dilation);
  require_dense<T>({images, weights, maps});
  const Layer<T> layer(walk, images.shape(), weights.shape(), maps.shape(), 2304 / sizeof(T), 1);
  if constexpr (std::is_same_v<T, float>)
    if (winograd::convolve(walk, maps, images, weights, bias, false)) return;
  const Blocks blocks = layer.blocks(layer.slab_rows);
  const int64_t per_block = layer.slabs / layer.slabs_per_group, whole = blocks.count() * per_block;
  const int64_t share = ceil_div(layer.features, shares_for(whole));
  const bool widens = weights.type != scalar_type_of<T>();
  const int64_t cost = blocks.width() * layer.slab_rows * layer.slabs_per_group * (share + 4) / 12;
  parallel_for(whole * ceil_div(layer.features, share), grain_for(cost), [&](int64_t begin, int64_t end) {
    const Scratch<T> packed(layer.slab_rows * round_up(blocks.width(), kPanel<T>)), staged(share * blocks.width());
    const int64_t spacing = layer.slab_rows * kPanel<T>, band = widens ? 4 * kTileRows : share;
    const Scratch<T> wide_weights(widens * band * layer.slab_rows);
    Patches<T> patches(walk, Patches<T>::kGather, kPanel<T>, spacing);
    for (int64_t unit = begin * layer.slabs_per_group; unit < end * layer.slabs_per_group; ++unit) {
      const Slab slab = layer.slab(unit % layer.slabs);
      const Block block = blocks[unit / layer.slabs % blocks.count()];
      const int64_t first = unit / layer.slabs / blocks.count() * share,
                    count = std::min(share, layer.features - first);
      const int64_t depth = slab.channels * layer.taps;
      patches.aim(block.position, block.columns());
      patches.gather(packed.data(), layer.in_images(images, block, slab), slab.groups * slab.channels);
      for (int64_t group = slab.group; group < slab.group + slab.groups; ++group) {
        const auto target = [&](int64_t image) { return layer.in_maps(maps, block, group, image).from(first, 0); };
        const bool direct = block.images == 1 && is_usable_as(maps, scalar_type_of<T>());
        const Rows<T> out = direct ? in_place<T>(target(0)) : Rows<T>{staged.data(), block.columns()};
        for (int64_t i = 0; bias && slab.channel == 0 && i < count; ++i)
          std::fill_n(out[i], block.columns(), bias[group * layer.features + first + i]);
        for (int64_t i = 0; i < count; i += band) {
          const Extent extent{std::min(band, count - i), block.columns(), depth};
          const Matrix factors = layer.in_weights(weights, group, slab.channel).from(first + i, 0);
          if (widens) copy<T>({wide_weights.data(), depth}, factors, extent.rows, depth);
          multiply<T>(out.from(i, 0), widens ? Matrix(wide_weights.data(), depth) : factors,
                      {&packed[(group - slab.group) * depth * kPanel<T>], kPanel<T>, spacing}, extent,
                      slab.channel || bias ? out.from(i, 0) : Rows<T>());
        }
        if (direct || slab.channel + slab.channels < layer.channels) continue;
        for (int64_t image = 0; image < block.images; ++image)
          deliver(target(image), out.from(0, image * layer.positions), count, block.positions);
      }
    }
  });
}
RL_KERNEL(convolve, Floats);

// Patches overlap, so one thread takes all the blocks of an image's channels, in order. For halves it takes a few
// slabs at a time, and holds their sums until the last block has been added.
template <class T>
void convolve_transposed(RawOutput images, RawInput maps, RawInput weights, Dense<const T> bias, Ints stride,
                         Ints padding, Ints dilation) {
  const Walk walk(images.shape(), weights.shape(), maps.shape(), stride, padding, dilation);
  require_dense<T>({images, weights, maps});
  const Layer<T> layer(walk, images.shape(), weights.shape(), maps.shape(), 144, 8);
  if constexpr (std::is_same_v<T, float>)
    if (winograd::convolve(walk, images, maps, weights, bias, true)) return;
  const int64_t rows = layer.slab_rows, features = layer.features;
  const Blocks blocks = layer.blocks(features + rows);
  const int64_t pitch = round_up(blocks.width(), kPanel<T>) + kLanes<T>, weight_pitch = round_up(rows, 32) + 16;
  const int64_t cost = std::max(blocks.width(), layer.positions) * rows * (features + 8) / 12;
  const bool direct = is_usable_as(images, scalar_type_of<T>());
  Walk over_sums = walk;
  if (!direct) over_sums.image_pitch = rows / layer.taps * walk.pixels();
  const int64_t held = direct ? 0 : blocks.images() * over_sums.image_pitch;
  const auto spread = [&](int64_t begin, int64_t end) {
    const Scratch<T> memory((2 * features + rows) * pitch + features * weight_pitch), sums((end - begin) * held);
    const Rows<T> columns{memory.data(), pitch}, near_weights{columns[rows + 2 * features], weight_pitch};
    Patches<T> patches(over_sums, Patches<T>::kScatter, pitch);
    Panels<T> panels(columns);
    for (int64_t span = 0; span < blocks.count(); span += blocks.bands()) {
      for (int64_t unit = begin; unit < end; ++unit) {
        const Slab slab = layer.slab(unit % layer.slabs);
        const Block block = blocks[span + unit / layer.slabs];
        const int64_t height = slab.channels * layer.taps, channels = slab.groups * slab.channels;
        for (int64_t group = slab.group; group < slab.group + slab.groups; ++group) {
          if (slab.channel == 0 || unit == begin) {
            const Rows<const T> right = layer.joined(maps, block, group, columns[rows + features]);
            panels = features <= kTileRows ? right : pack<T>(columns[rows], right, features, block.columns());
          }
          copy<T>(near_weights, layer.in_weights(weights, group, slab.channel), features, height);
          multiply<T>(columns.from((group - slab.group) * height, 0), Matrix(near_weights).transposed(), panels,
                      {height, block.columns(), features});
        }
        T* target = direct ? in_place<T>(layer.in_images(images, block, slab)).data : &sums[(unit - begin) * held];
        for (int64_t image = 0; span == 0 && image < block.images; ++image)
          for (int64_t i = 0; i < channels; ++i)
            std::fill_n(target + image * over_sums.image_pitch + i * walk.pixels(), walk.pixels(),
                        bias ? bias[slab.group * layer.channels + slab.channel + i] : 0);
        patches.aim(block.position, block.columns());
        patches.scatter(target, columns.data, channels);
        for (int64_t image = 0; !direct && span + blocks.bands() == blocks.count() && image < block.images; ++image)
          deliver<T>(layer.in_images(images, block, slab, image),
                     {target + image * over_sums.image_pitch, walk.pixels()}, channels, walk.pixels());
      }
    }
  };
  parallel_for(blocks.bands() * layer.slabs, grain_for(cost), [&](int64_t begin, int64_t end) {
    const int64_t step = direct ? end - begin : ceil_div(block_bytes() / sizeof(T), held);
    for (; begin < end; begin += step) spread(begin, std::min(begin + step, end));
  });
}
RL_KERNEL(convolve_transposed, Floats);

// `partial` has a first dimension of its own: each of its entries takes a share of the blocks, and their sum is the
// gradient. That gives threads work when the weights are few.
template <class T>
void correlate(Dense<T> partial, RawInput images, RawInput maps, Ints stride, Ints padding, Ints dilation) {
  const Ints weights = partial.shape().subspan(1);
  const Walk walk(images.shape(), weights, maps.shape(), stride, padding, dilation);
  require_dense<T>({images, maps});
  const int64_t fills_vectors = walk.taps() > 32 ? 1 : kLanes<T> / std::gcd<int64_t>(kLanes<T>, walk.taps());
  const Layer<T> layer(walk, images.shape(), weights, maps.shape(), 192, fills_vectors);
  if constexpr (std::is_same_v<T, float>)
    if (winograd::correlate(walk, partial, images, maps)) return;
  const int64_t rows = layer.slab_rows, features = layer.features, parts = partial.size(0);
  const bool thin = std::min(layer.slab_channels * layer.taps, features) < 12;
  // One operand must be transposed. Few features are less work than the patches, but then so must the sums be.
  const bool turns_maps = !thin && features <= 128 && layer.channels * layer.taps > features && layer.slab_groups == 1;
  const Blocks blocks = layer.blocks(turns_maps ? rows + 2 * features : 2 * rows);
  const int64_t pitch = round_up(blocks.width(), kPanel<T>) + kLanes<T>;
  const int64_t cost = layer.batch * layer.positions / parts * rows * (features + 8) / 12;
  parallel_for(parts * layer.slabs, grain_for(cost), [&](int64_t begin, int64_t end) {
    const Scratch<T> memory((rows + features + round_up(std::max(rows, turns_maps * features), kPanel<T>)) * pitch);
    const int64_t sums_pitch = turns_maps * round_up(features, kLanes<T>);
    const Scratch<T> turned_sums(std::min(end - begin, layer.slabs) * rows * sums_pitch);
    const Rows<T> columns{memory.data(), pitch};
    Patches<T> patches(walk, Patches<T>::kGather, pitch);
    Rows<const T> left;
    Panels<T> turned(left);
    for (int64_t part = begin / layer.slabs; part * layer.slabs < end; ++part) {
      const int64_t from = std::max(begin, part * layer.slabs), to = std::min(end, (part + 1) * layer.slabs);
      const int64_t first = blocks.count() * part / parts, last = blocks.count() * (part + 1) / parts;
      for (int64_t index = first; index < std::max(last, first + 1); ++index) {
        const Block block = blocks[index];
        patches.aim(block.position, block.columns());
        for (int64_t unit = from; unit < to; ++unit) {
          const Slab slab = layer.slab(unit % layer.slabs);
          const Extent extent{features, slab.channels * layer.taps, first < last ? block.columns() : 0};
          patches.gather(columns.data, layer.in_images(images, block, slab), slab.groups * slab.channels);
          for (int64_t group = slab.group; group < slab.group + slab.groups; ++group) {
            if (slab.channel == 0 || unit == from) {
              left = layer.joined(maps, block, group, columns[rows]);
              if (turns_maps)
                turned = pack(columns[rows + features], Matrix(left).transposed(), extent.depth, features);
            }
            const Matrix right = Matrix(columns.from((group - slab.group) * extent.columns, 0)).transposed();
            const Rows<T> out = in_place<T>(layer.in_weights(partial, part * layer.groups + group, slab.channel));
            const Rows<T> addend = index > first ? out : Rows<T>();
            if (turns_maps) {
              const Rows<T> sums{&turned_sums[(unit - from) * rows * sums_pitch], sums_pitch};
              multiply<T>(sums, columns, turned, {extent.columns, features, extent.depth},
                          index > first ? sums : Rows<T>());
              if (index + 1 >= last) copy(out, Matrix(sums).transposed(), features, extent.columns);
            } else if (thin) {
              multiply_by_columns<T>(out, left, right, extent, addend);
            } else {
              multiply<T>(out, left, pack(columns[rows + features], right, extent.depth, extent.columns), extent,
                          addend);
            }
          }
        }
      }
    }
  });
}
RL_KERNEL(correlate, Floats);

}  // namespace
}  // namespace rushlight::cpu
