// Kernels from outside the tree. `load_inline` puts this before their source, which is one translation unit.
//
// They are written as our own are (see `cpu/kernel.h`), with two conveniences: `Accessor` and `elementwise`.
#pragma once

#include "cpu/entry.h"
#include "cpu/maths.h"
#include "cpu/odometer.h"

namespace rushlight::cpu {

// A parameter for a tensor of exactly `rank` dimensions and any strides. `matrix(i, j)` is an element, unchecked.
template <class T, int rank>
struct Accessor : Strided<T> {
  template <std::integral... Index>
    requires(sizeof...(Index) == rank)
  T& operator()(Index... indices) const {
    int64_t offset = 0, dim = 0;
    ((offset += indices * this->strides[dim++]), ...);
    return this->items()[offset];
  }
};

namespace detail {

inline const Services* services;

template <class T, int rank>
struct Parameter<Accessor<T, rank>> : Parameter<Strided<T>> {
  static Accessor<T, rank> from(const Argument& argument) {
    require(argument.operand.ndim == rank && (rank || argument.operand), "the kernel takes a tensor with ", rank,
            " dimensions, got shape ", argument.operand.shape());
    return {Parameter<Strided<T>>::from(argument)};
  }
};

inline void require_broadcast(const Operand& operand, const Operand& out) {
  require<ErrorKind::Type>(operand.item_size && static_cast<int>(operand.type) < kBuiltinTypes,
                           "elementwise takes tensors of the built-in dtypes");
  bool fits = operand.ndim <= out.ndim;
  for (int dim = -1; fits && dim >= -operand.ndim; --dim)
    fits = operand.size(dim) == 1 || operand.size(dim) == out.size(dim);
  require(fits, "an input of shape ", operand.shape(), " does not broadcast to the output's, ", out.shape());
}

}  // namespace detail

// Sets each element of `out` to `formula(inputs...)`, computed as T. The back end's iterator does the broadcasting,
// conversion and threading, so the operands are best taken as `RawOutput` and `RawInput`.
template <class T, class Formula, class... Inputs>
void elementwise(const Operand& out, const Formula& formula, const Inputs&... inputs) {
  static_assert(sizeof...(Inputs) < kMaxLoopOperands, "too many inputs");
  const auto loop = [](char* const* runs, const Scalar* context, int64_t count) {
    const Formula compute = *reinterpret_cast<const Formula*>(context);
    [&]<size_t... i>(std::index_sequence<i...>) {
      T* const items[] = {reinterpret_cast<T*>(runs[0]), reinterpret_cast<T*>(runs[i + 1])...};
      for (int64_t k = 0; k < count; ++k) items[0][k] = compute(items[i + 1][k]...);
    }(std::index_sequence_for<Inputs...>());
  };
  PointwiseBody body{loop, sizeof...(Inputs), 0, {}};
  std::ranges::fill(body.types, scalar_type_of<T>());
  const std::array<Operand, 1 + sizeof...(Inputs)> operands{out, inputs...};
  for (const Operand& operand : operands) detail::require_broadcast(operand, out);
  detail::services->pointwise(body, operands, reinterpret_cast<const Scalar*>(&formula));
}

// The headers above declare these. Here they lead to the back end that is loaded, so that there is one thread pool.
int thread_count() { return detail::services->thread_count(); }

void detail::run_in_chunks(int64_t count, int64_t grain, Chunk chunk, const void* context) {
  services->run_in_chunks(count, grain, chunk, context);
}

}  // namespace rushlight::cpu

extern "C" __attribute__((visibility("default"))) const std::vector<rushlight::Cell>* rushlight_kernels(
    const rushlight::Backend* backend) {
  rushlight::cpu::detail::services = static_cast<const rushlight::cpu::Services*>(backend);
  return &rushlight::cpu::cells();
}
