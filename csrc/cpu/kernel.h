// How a hand-written kernel takes its arguments and enters the kernel table.
//
//   template <class T>
//   void scale_rows(Dense<T> out, Dense<const T> input, double factor) { ... }
//   RL_KERNEL(scale_rows, Floats);
//
// A parameter's type says what the body may assume, and the core makes it true: a tensor of another dtype, layout or
// alignment is staged through a copy, and copied back unless its elements are const. The first tensor chooses the cell.
#pragma once

#include <array>

#include "core/backend.h"

namespace rushlight::cpu {

// Any dtype, strides and alignment: `data` is bytes, to be reached with `load` and `store`. Never staged.
struct RawInput : Operand {};
struct RawOutput : Operand {};

// Aligned elements of type T, with any strides.
template <class T>
struct Strided : Operand {
  T* items() const { return reinterpret_cast<T*>(data); }
  T& operator[](int64_t offset) const { return items()[offset]; }
};

// Aligned elements of type T, contiguous in row-major order.
template <class T>
struct Dense : Strided<T> {};

// The sets of compute types. Halves run the float body, and bool and the narrow integers the int64 body.
using Floats = std::tuple<float, double>;
using Inexact = std::tuple<float, double, Complex64, Complex128>;
using Reals = std::tuple<int64_t, float, double>;
using Numbers = std::tuple<int64_t, float, double, Complex64, Complex128>;

// A kernel that touches state shared between Python threads (a generator's, say) keeps the GIL as its lock.
enum class Gil { kRelease, kKeep };

std::vector<Cell>& cells();

namespace detail {

// Numbers: int64_t, double, bool.
template <class P>
struct Parameter {
  static constexpr Requirement requirement{Requirement::kNumber};
  static P from(const Argument& argument) { return argument.scalar.to<P>(); }
};

template <>
struct Parameter<Scalar> {
  static constexpr Requirement requirement{Requirement::kNumber};
  static Scalar from(const Argument& argument) { return argument.scalar; }
};

template <>
struct Parameter<Ints> {
  static constexpr Requirement requirement{Requirement::kIntegers};
  static Ints from(const Argument& argument) { return argument.operand.shape(); }
};

template <class P, Requirement::Kind kind, bool written, ScalarType type = ScalarType{}>
struct TensorParameter {
  static constexpr Requirement requirement{kind, written, type};
  static P from(const Argument& argument) {
    P parameter;
    static_cast<Operand&>(parameter) = argument.operand;
    return parameter;
  }
};

template <>
struct Parameter<RawInput> : TensorParameter<RawInput, Requirement::kRaw, false> {};
template <>
struct Parameter<RawOutput> : TensorParameter<RawOutput, Requirement::kRaw, true> {};
template <class T>
struct Parameter<Strided<T>>
    : TensorParameter<Strided<T>, Requirement::kStrided, !std::is_const_v<T>, scalar_type_of<T>()> {};
template <class T>
struct Parameter<Dense<T>> : TensorParameter<Dense<T>, Requirement::kDense, !std::is_const_v<T>, scalar_type_of<T>()> {
};

template <class... P>
FunctionBody body_of(void (*function)(P...)) {
  static constexpr std::array<Requirement, sizeof...(P)> requirements{Parameter<P>::requirement...};
  const auto call = [](void (*erased)(), const Argument* arguments) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      reinterpret_cast<void (*)(P...)>(erased)(Parameter<P>::from(arguments[i])...);
    }(std::index_sequence_for<P...>());
  };
  return {call, reinterpret_cast<void (*)()>(function), requirements};
}

// Fills the cell of each dtype that computes in `compute`.
bool add_cells(const char* name, ScalarType compute, FunctionBody body, Gil gil);

template <class... T, class Pick>
bool add_typed(const char* name, std::tuple<T...>, Pick pick, Gil gil = Gil::kRelease) {
  return (add_cells(name, scalar_type_of<T>(), body_of(pick.template operator()<T>()), gil) && ...);
}

template <class Function>
bool add_untyped(const char* name, Function function, Gil gil = Gil::kRelease) {
  return add_typed(name, Numbers(), [=]<class T>() { return function; }, gil);
}

}  // namespace detail
}  // namespace rushlight::cpu

// Registers the function template `name` for a set of compute types, optionally with `Gil::kKeep`.
#define RL_KERNEL(name, Types, ...)                                                    \
  [[maybe_unused]] const bool name##_registered = ::rushlight::cpu::detail::add_typed( \
      #name, Types(), []<class T>() { return &name<T>; } __VA_OPT__(, ) __VA_ARGS__)

// Registers the plain function `name` for every dtype.
#define RL_UNTYPED_KERNEL(name, ...)              \
  [[maybe_unused]] const bool name##_registered = \
      ::rushlight::cpu::detail::add_untyped(#name, &name __VA_OPT__(, ) __VA_ARGS__)
