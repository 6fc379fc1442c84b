#include "cpu/patches.h"

#include "cpu/widening.h"

namespace rushlight::cpu {

Walk::Walk(Ints images, Ints weights, Ints maps, Ints stride, Ints padding, Ints dilation) {
  const size_t dims = stride.size();
  const auto last = [dims](Ints values, size_t others, int64_t missing) {
    require(dims <= 3 && values.size() == dims + others, "expected ", dims, " spatial sizes, got ", values);
    Triple triple{missing, missing, missing};
    std::copy_backward(values.begin() + others, values.end(), triple.end());
    return triple;
  };
  image = last(images, 2, 1);
  grid = last(maps, 2, 1);
  kernel = last(weights, 2, 1);
  this->stride = last(stride, 0, 1);
  this->padding = last(padding, 0, 0);
  this->dilation = last(dilation, 0, 1);
  image_pitch = images[1] * pixels();
  require(product(images) && product(weights) && product(maps), "expected tensors with elements");
}

template <class T>
Patches<T>::Patches(const Walk& walk, Direction direction, int64_t pitch, int64_t spacing)
    : walk_(walk), direction_(direction), pitch_(pitch), spacing_(spacing) {
  shifts_.reserve(walk.taps());
  for (int64_t z = 0; z < walk.kernel[0]; ++z)
    for (int64_t y = 0; y < walk.kernel[1]; ++y)
      for (int64_t x = 0; x < walk.kernel[2]; ++x)
        shifts_.push_back((z * walk.dilation[0] * walk.image[1] + y * walk.dilation[1]) * walk.image[2] +
                          x * walk.dilation[2]);
}

template <class T>
void Patches<T>::aim(int64_t position, int64_t columns) {
  if (position == position_ && columns == columns_) return;
  position_ = position;
  columns_ = columns;
  runs_.clear();
  stretches_.clear();
  for (int64_t column = 0; column < columns; column += simd::kLanes<T>) add_runs(column);
}

template <class T>
void Patches<T>::add_runs(int64_t column) {
  constexpr int lanes = simd::kLanes<T>;
  const Walk::Triple size = walk_.image, grid = walk_.grid, kernel = walk_.kernel, dilation = walk_.dilation;
  const int64_t image_pitch = walk_.image_pitch;
  const int64_t pixels = walk_.pixels(), span = reach();
  const int used = std::min<int64_t>(lanes, columns_ - column);
  // Few processors can load part of a vector of halves, so the last runs to be gathered start early enough to be whole.
  const int64_t last_start = direction_ == kGather ? std::max<int64_t>(pixels - span, 0) : pixels;

  // Where the first tap falls for each lane, and the lanes at which a new run must begin.
  int64_t corner[3][lanes] = {}, offset[lanes] = {}, image[lanes], firsts[lanes + 1], runs = 0;
  const int64_t position = (position_ + column) % walk_.positions();
  int64_t at[3] = {position / grid[2] / grid[1], position / grid[2] % grid[1], position % grid[2]};
  for (int64_t lane = 0, current = (position_ + column) / walk_.positions(); lane < used; ++lane) {
    for (int dim = 0; dim < 3; ++dim) {
      corner[dim][lane] = at[dim] * walk_.stride[dim] - walk_.padding[dim];
      offset[lane] = offset[lane] * size[dim] + corner[dim][lane];
    }
    image[lane] = current;
    const int64_t first = runs ? firsts[runs - 1] : 0;
    if (!lane || current != image[first] || uint64_t(offset[lane] - offset[first]) >= uint64_t(span))
      firsts[runs++] = lane;
    int dim = 2;
    for (; dim >= 0 && ++at[dim] == grid[dim]; --dim) at[dim] = 0;
    current += dim < 0;
  }
  firsts[runs] = used;
  bool clear_of_padding = true;  // then every tap has the same shuffles
  for (int dim = 0; dim < 3; ++dim) {
    const auto [low, high] = std::minmax_element(corner[dim], corner[dim] + used);
    clear_of_padding &= *low >= 0 && *high + (kernel[dim] - 1) * dilation[dim] < size[dim];
  }

  int64_t in_matrix = column / gemm::kPanel<T> * spacing_ + column % gemm::kPanel<T>;
  // With few taps, runs are quicker, because they read several channels at once.
  const bool in_one_row = used == lanes && position % grid[2] + lanes <= grid[2];
  if (direction_ == kGather && walk_.taps() > 4 && clear_of_padding && in_one_row && walk_.stride[2] <= 2 &&
      offset[0] + shifts_.back() + walk_.stride[2] * lanes <= pixels)
    return stretches_.push_back({image[0] * image_pitch + offset[0], in_matrix});

  runs_.resize(runs_.size() + runs * walk_.taps());
  Run* next = &*(runs_.end() - runs * walk_.taps());
  const int64_t* next_shift = shifts_.data();
  for (int64_t z = 0; z != kernel[0] * dilation[0]; z += dilation[0]) {
    for (int64_t y = 0; y != kernel[1] * dilation[1]; y += dilation[1]) {
      for (int64_t x = 0; x != kernel[2] * dilation[2]; x += dilation[2], in_matrix += pitch_) {
        const int64_t shift = *next_shift++;
        for (int64_t run = 0; run < runs; ++run) {
          const int64_t first = firsts[run], last = firsts[run + 1];
          const int64_t start = std::clamp<int64_t>(offset[first] + shift, 0, last_start);
          Run& added = *next++;
          added.in_image = image[first] * image_pitch + start;
          added.in_matrix = in_matrix;
          added.length = std::min<int64_t>(lanes, pixels - start);
          added.starts_vector = run == 0;
          if (clear_of_padding && (z | y | x) && start < last_start) {
            std::memcpy(added.sources, (&added - runs)->sources, lanes);
            continue;
          }
          int64_t source[lanes];
#pragma omp simd
          for (int64_t lane = 0; lane < lanes; ++lane) {
            const bool inside = (lane >= first) & (lane < last) & (uint64_t(corner[0][lane] + z) < uint64_t(size[0])) &
                                (uint64_t(corner[1][lane] + y) < uint64_t(size[1])) &
                                (uint64_t(corner[2][lane] + x) < uint64_t(size[2]));
            source[lane] = inside ? lanes + offset[lane] + shift - start : lane;
          }
          if (direction_ == kGather)
            std::copy_n(source, lanes, added.sources);
          else
            for (int lane = first; lane < last; ++lane)
              if (source[lane] >= lanes) added.sources[source[lane] % lanes] = lanes + lane;
        }
      }
    }
  }
}

template <class T>
template <int channels, class Stored>
void Patches<T>::gather_together(T* matrix, const Stored* images) const {
  const int64_t pixels = walk_.pixels(), rows = walk_.taps() * pitch_;
  constexpr int lanes = simd::kLanes<T>;
  const auto replay = [=, this](auto loads) {
    simd::Vector<T> vectors[channels] = {};
    for (const Run& run : runs_) {
      const simd::Indices<T> shuffle = run.shuffle();
      const Stored* from = images + run.in_image;
      T* to = matrix + run.in_matrix;
      const int length = loads ? lanes : run.length;
      const bool fresh = run.starts_vector;
      RL_UNROLL for (int i = 0; i < channels; ++i) {
        simd::prefetch(from + (i + channels) * pixels);
        const simd::Vector<T> elements = gemm::fetch<T>(from + i * pixels, length);
        vectors[i] = simd::overlay(fresh ? simd::Vector<T>{} : vectors[i], elements, shuffle);
        if constexpr (loads == 2)
          vectors[i] = simd::overlay(vectors[i], gemm::fetch<T>(from + i * pixels + lanes), shuffle - lanes);
        simd::store(to + i * rows, vectors[i]);
      }
    }
  };
  if constexpr (simd::kBytes == 32)
    if (reach() > lanes) return replay(std::integral_constant<int, 2>());
  pixels >= lanes ? replay(std::true_type()) : replay(std::false_type());
}

template <class T>
template <int stride, class Stored>
void Patches<T>::gather_stretches(T* matrix, const Stored* images, int64_t channels) const {
  const int64_t pixels = walk_.pixels(), pitch = pitch_;
  const std::span<const int64_t> shifts = shifts_;
  const auto spaced = []<size_t... lane>(const Stored* from, std::index_sequence<lane...>) {
    const simd::Vector<T> first = gemm::fetch<T>(from);
    if constexpr (stride == 1) return first;
    return __builtin_shufflevector(first, gemm::fetch<T>(from + simd::kLanes<T>), 2 * lane...);
  };
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const Stretch& stretch : stretches_) {
      const Stored* from = images + channel * pixels + stretch.in_image;
      T* to = matrix + channel * std::ssize(shifts) * pitch + stretch.in_matrix;
      simd::prefetch(from + 4 * pixels + shifts.back());
#pragma GCC unroll 4
      for (const int64_t shift : shifts)
        simd::store(std::exchange(to, to + pitch), spaced(from + shift, std::make_index_sequence<simd::kLanes<T>>()));
    }
  }
}

template <class T>
void Patches<T>::gather(T* matrix, const gemm::Matrix& images, int64_t channels) const {
  gemm::visit_items<T>(images, [&]<class Stored>(const Stored* items) {
    constexpr std::array bodies{&Patches::gather_together<1, Stored>, &Patches::gather_together<2, Stored>,
                                &Patches::gather_together<3, Stored>, &Patches::gather_together<4, Stored>};
    for (int64_t i = 0; i < channels; i += 4) {
      const int64_t count = std::min<int64_t>(4, channels - i);
      T* to = matrix + i * walk_.taps() * pitch_;
      const Stored* from = items + i * walk_.pixels();
      walk_.stride[2] == 1 ? gather_stretches<1>(to, from, count) : gather_stretches<2>(to, from, count);
      (this->*bodies[count - 1])(to, from);
    }
  });
}

template <class T>
void Patches<T>::scatter(T* images, const T* matrix, int64_t channels) const {
  const int64_t pixels = walk_.pixels(), rows = walk_.taps() * pitch_;
  const std::span<const Run> runs = runs_;
  // Neighbouring runs overlap, and a load stalls on an overlapping store, so other channels come in between.
  for (int64_t first = 0; first < channels; first += 8) {
    const int64_t last = std::min(first + 8, channels);
    for (Run run : runs) {
      const simd::Indices<T> shuffle = run.shuffle();
      for (int64_t channel = first; channel < last; ++channel) {
        T* to = images + channel * pixels + run.in_image;
        const auto added =
            simd::overlay(simd::Vector<T>{}, simd::load(matrix + channel * rows + run.in_matrix), shuffle);
        simd::store_partial(to, simd::load_partial(to, run.length) + added, run.length);
      }
    }
  }
}

template class Patches<float>;
template class Patches<double>;

}  // namespace rushlight::cpu
