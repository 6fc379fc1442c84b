#include "cpu/winograd.h"

#include <atomic>

#include "cpu/scratch.h"

namespace rushlight::cpu::winograd {
namespace {

using namespace gemm;
using Vector = simd::Vector<float>;
template <size_t size>
using Line = std::array<Vector, size>;

constexpr int64_t kLanes = simd::kLanes<float>;
constexpr int64_t kTiles = 64;   // in a block, one in each column
constexpr int64_t kPoints = 16;  // of a transformed tile; each is a matrix product of its own
constexpr int64_t kSkew = 16;    // keeps the points of one tile in different sets of the cache
constexpr int64_t kDeepest = 3;  // of the kernels for volumes, whose layers count as so many more channels

// The transforms along one side of a tile. The last two are the transposes of the two before them.
Line<4> from_pixels(Line<4> d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
Line<4> from_weights(Line<3> g) { return {g[0], (g[0] + g[2] + g[1]) / 2, (g[0] + g[2] - g[1]) / 2, g[2]}; }
Line<2> to_maps(Line<4> m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
Line<3> to_weights(Line<4> u) { return {u[0] + (u[1] + u[2]) / 2, (u[1] - u[2]) / 2, (u[1] + u[2]) / 2 + u[3]}; }
Line<4> from_maps(Line<2> y) { return {y[0], y[0] + y[1], y[0] - y[1], -y[1]}; }

// Transforms the square tile in each column, along both sides. Says whether all the results are finite.
template <size_t in, size_t out>
[[gnu::always_inline]] inline bool transform(Line<out> (&along)(Line<in>), Rows<float> to, Rows<const float> from,
                                             int64_t columns) {
  Vector probe{};
  for (int64_t column = 0; column < columns; column += kLanes) {
    Line<in> halfway[out];
    RL_UNROLL for (size_t i = 0; i < in; ++i) {
      Line<in> row;
      RL_UNROLL for (size_t j = 0; j < in; ++j) row[j] = simd::load(from[i * in + j] + column);
      const Line<out> done = along(row);
      RL_UNROLL for (size_t j = 0; j < out; ++j) halfway[j][i] = done[j];
    }
    RL_UNROLL for (size_t j = 0; j < out; ++j) {
      const Line<out> done = along(halfway[j]);
      RL_UNROLL for (size_t i = 0; i < out; ++i) {
        simd::store(to[i * out + j] + column, done[i]);
        probe += done[i];
      }
    }
  }
  return simd::sum(probe * 0) == 0;
}

// The walk over tiles with that side, one for each two by two positions.
Walk tiled(Walk walk, int64_t side) {
  walk.kernel = {walk.kernel[0], side, side};
  walk.stride = {1, 2, 2};
  walk.grid = {walk.grid[0], ceil_div(walk.grid[1], 2), ceil_div(walk.grid[2], 2)};
  return walk;
}

// Enough channels pay for transforming the tiles, and enough tiles for transforming the weights.
bool suits(const Walk& walk, const Operand& images, const Operand& maps, int64_t weights) {
  const Walk::Triple ones{1, 1, 1};
  const int64_t layers = std::min(walk.kernel[0], kDeepest), tiles = tiled(walk, 4).positions();
  const int64_t channels = images.size(1) * layers, features = maps.size(1);
  return walk.kernel == Walk::Triple{layers, 3, 3} && walk.stride == ones && walk.dilation == ones &&
         weights == channels * features * 9 && channels * features >= 12 * (channels + features) &&
         images.size(0) * tiles >= 48 && 3 * tiles <= walk.positions();
}

// A block of transformed tiles: for each point, a matrix with a row for each channel.
class Points {
 public:
  Points(const Walk& walk, int64_t channels)
      : walk_(walk), spacing_(channels * kTiles + kSkew), memory_(kPoints * spacing_) {}

  Rows<float> operator[](int64_t point) const { return {&memory_[point * spacing_], kTiles}; }

  // `first` counts tiles through the batch.
  template <size_t side>
  [[gnu::always_inline]] void fill(Line<4> (&along)(Line<side>), const Operand& batch, int64_t channel,
                                   int64_t channels, int64_t first, int64_t tiles) {
    const int64_t layers = walk_.kernel[0], together = layers > 1 ? 2 * layers : 4;
    alignas(64) float plain[2 * kDeepest][side * side * kTiles];
    patches_.aim(first % walk_.positions(), tiles);
    const Matrix images = rows_of(batch, first / walk_.positions() * walk_.image_pitch, walk_.pixels());
    for (int64_t i = 0; i < channels; i += together) {
      const int64_t count = std::min(together, channels - i);
      patches_.gather(plain[0], images.from((channel + i) / layers, 0), count / layers);
      for (int64_t j = 0; j < count; ++j)
        transform(along, {&memory_[(i + j) * kTiles], spacing_}, {plain[j], kTiles}, tiles);
    }
  }

 private:
  Walk walk_;
  Patches<float> patches_{walk_, Patches<float>::kGather, kTiles};
  int64_t spacing_;
  Scratch<float> memory_;
};

// Puts the two rows of pixels of a block of tiles, which `rows` has for each of `features` in turn, into `out`.
void place(const Operand& out, int64_t feature, int64_t features, Rows<float> rows, int64_t first, int64_t tiles) {
  const int64_t height = out.size(-2), width = out.size(-1), down = ceil_div(height, 2), across = ceil_div(width, 2);
  const int64_t layers = out.ndim == 5 ? out.size(2) : 1;
  for (int64_t done = 0, count; done < tiles; done += count) {
    const int64_t tile = first + done, plane = tile / across / down, y = tile / across % down * 2, x = tile % across;
    const int64_t top = ((plane / layers * out.size(1) + feature) * layers + plane % layers) * height;
    count = std::min(across - x, tiles - done);
    for (int64_t row = y; row < std::min(y + 2, height); ++row)
      deliver<float>(rows_of(out, (top + row) * width + 2 * x, layers * height * width),
                     {rows[row - y] + 2 * done, 2 * rows.pitch}, features, std::min(2 * count, width - 2 * x));
  }
}

}  // namespace

bool convolve(Walk walk, RawOutput out, RawInput input, RawInput weights, Dense<const float> bias, bool transposed) {
  const int64_t channels = input.size(1) * walk.kernel[0], features = out.size(1);
  if (transposed) {
    if (walk.kernel[0] > 1) return false;  // the layers of its weights are not in the order of its channels
    std::swap(walk.image, walk.grid);
    walk.padding = {-walk.padding[0], 2 - walk.padding[1], 2 - walk.padding[2]};
    walk.image_pitch = channels * walk.pixels();
  }
  if (!suits(walk, input, out, weights.numel())) return false;

  const int64_t pitch = round_up(channels, kLanes), spacing = features * pitch + kSkew;
  const Scratch<float> factors(kPoints * spacing);
  parallel_for(features, grain_for(4 * channels), [&](int64_t begin, int64_t end) {
    const Scratch<float> taps(9 * pitch);
    std::fill_n(taps.data(), 9 * pitch, 0);
    const Rows<float> upright{taps.data(), pitch}, mirrored{upright[8], -pitch};
    for (int64_t i = begin; i < end; ++i) {
      const Matrix own = transposed ? rows_of(weights, i * 9, features * 9) : rows_of(weights, i * channels * 9, 9);
      copy(upright, own.transposed(), 9, channels);
      transform(from_weights, {&factors[i * pitch], spacing}, transposed ? mirrored : upright, channels);
    }
  });

  constexpr int64_t kBand = 4 * kTileRows;
  const int64_t total = out.size(0) * tiled(walk, 4).positions(), blocks = ceil_div(total, kTiles);
  const int64_t share = ceil_div(features, shares_for(blocks));
  std::atomic<bool> finite = true;
  parallel_for(blocks * ceil_div(features, share), 1, [&](int64_t begin, int64_t end) {
    Points points(tiled(walk, 4), channels);
    const Scratch<float> memory(kBand * ((kPoints + 4) * kTiles + kSkew));
    const Rows<float> sums{memory.data(), kPoints * kTiles + kSkew}, rows{sums[kBand], 2 * kTiles};
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t first = unit % blocks * kTiles, tiles = std::min(kTiles, total - first);
      const int64_t from = unit / blocks * share, to = std::min(features, from + share);
      points.fill(from_pixels, input, 0, channels, first, tiles);
      for (int64_t feature = from; feature < to; feature += kBand) {
        const int64_t count = std::min(kBand, to - feature);
        for (int64_t point = 0; point < kPoints; ++point)
          multiply<float>(sums.from(0, point * kTiles), {&factors[point * spacing + feature * pitch], pitch},
                          points[point], {count, round_up(tiles, kLanes), channels});
        for (int64_t i = 0; i < count; ++i) {
          alignas(64) float corners[4][kTiles];
          if (!transform(to_maps, {corners[0], kTiles}, {sums[i], kTiles}, tiles)) finite = false;
          const float offset = bias ? bias[feature + i] : 0;
          for (int row = 0; row < 2; ++row) {
            float* pixels = rows[2 * i + row];
#pragma omp simd
            for (int64_t j = 0; j < round_up(tiles, kLanes); ++j) {
              pixels[2 * j] = corners[2 * row][j] + offset;
              pixels[2 * j + 1] = corners[2 * row + 1][j] + offset;
            }
          }
        }
        place(out, feature, count, rows, first, tiles);
      }
    }
  });
  return finite;
}

bool correlate(const Walk& walk, Dense<float> partial, RawInput images, RawInput maps) {
  const int64_t channels = images.size(1) * walk.kernel[0], features = maps.size(1), parts = partial.size(0);
  if (!suits(walk, images, maps, partial.numel() / parts)) return false;
  Walk over_maps = tiled(walk, 2);
  over_maps.kernel[0] = 1;
  over_maps.image = walk.grid;
  over_maps.padding = {};
  over_maps.image_pitch = features * walk.positions();

  constexpr int64_t kSlab = 64;
  const int64_t slab = kSlab - kSlab % (kLanes * walk.kernel[0]);
  const int64_t total = maps.size(0) * over_maps.positions(), blocks = ceil_div(total, kTiles);
  const int64_t band = even_part(features, 72), bands = ceil_div(features, band), slabs = ceil_div(channels, slab);
  std::atomic<bool> finite = true;
  parallel_for(parts * slabs * bands, 1, [&](int64_t begin, int64_t end) {
    Points pixels(tiled(walk, 4), kSlab), slopes(over_maps, band);
    const Scratch<float> memory(band * (kPoints * kSlab + kSkew)), packed(kTiles * kSlab);
    const Rows<float> sums{memory.data(), kPoints * kSlab + kSkew}, taps{packed.data(), kSlab};
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t part = unit / bands / slabs, channel = unit / bands % slabs * slab, feature = unit % bands * band;
      const int64_t width = std::min(slab, channels - channel), height = std::min(band, features - feature);
      std::fill(sums[0], sums[height], 0);
      for (int64_t block = blocks * part / parts; block < blocks * (part + 1) / parts; ++block) {
        const int64_t first = block * kTiles, tiles = std::min(kTiles, total - first);
        pixels.fill(from_pixels, images, channel, width, first, tiles);
        slopes.fill(from_maps, maps, feature, height, first, tiles);
        for (int64_t point = 0; point < kPoints; ++point) {
          const Rows<float> out = sums.from(0, point * kSlab);
          multiply<float>(out, slopes[point], pack(packed.data(), Matrix(pixels[point]).transposed(), tiles, width),
                          {height, width, tiles}, out);
        }
      }
      for (int64_t i = 0; i < height; ++i) {
        if (!transform(to_weights, taps, {sums[i], kSlab}, width)) finite = false;
        copy<float>({&partial[((part * features + feature + i) * channels + channel) * 9], 9},
                    Matrix(taps).transposed(), width, 9);
      }
    }
  });
  return finite;
}

}  // namespace rushlight::cpu::winograd
