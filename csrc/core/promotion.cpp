#include "core/promotion.h"

#include <cmath>

namespace rushlight {

DType* real_dtype(DType* dtype) {
  return dtype->type() == ScalarType::Complex64    ? dtype_of(ScalarType::Float32)
         : dtype->type() == ScalarType::Complex128 ? dtype_of(ScalarType::Float64)
                                                   : dtype;
}

DType* complex_dtype(DType* dtype) {
  return dtype_of(real_dtype(dtype)->type() == ScalarType::Float64 ? ScalarType::Complex128 : ScalarType::Complex64);
}

DType* promote_types(DType* a, DType* b) {
  if (a == b) return a;
  if (a->id > b->id) std::swap(a, b);
  static Supplied promote_added_types("promote_added_types");
  if (!b->is_builtin()) return static_cast<DType*>(promote_added_types(a, b).get());  // dtypes are never freed
  if (a->type() == ScalarType::UInt8 && b->type() == ScalarType::Int8) return dtype_of(ScalarType::Int16);
  if (a->type() == ScalarType::Float16 && b->type() == ScalarType::BFloat16) return dtype_of(ScalarType::Float32);
  return a->type() == ScalarType::Float64 ? dtype_of(ScalarType::Complex128) : b;
}

DType* dtype_of_number(PyObject* number) {
  if (PyFloat_CheckExact(number)) return default_dtype;
  if (PyBool_Check(number)) return dtype_of(ScalarType::Bool);
  return PyLong_Check(number) ? dtype_of(ScalarType::Int64) : complex_dtype(default_dtype);
}

Scalar to_scalar(PyObject* number) {
  Scalar scalar{Scalar::kFloat, {}, 0};
  if (PyFloat_CheckExact(number)) {
    scalar.real = PyFloat_AS_DOUBLE(number);
  } else if (PyLong_Check(number)) {
    int overflow;
    scalar.integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow)
      scalar.kind = PyBool_Check(number) ? Scalar::kBool : Scalar::kInteger;
    else if ((scalar.real = PyLong_AsDouble(number)) == -1)
      throw PythonError();
  } else if (PyComplex_Check(number)) {
    scalar.kind = Scalar::kComplex;
    scalar.real = PyComplex_RealAsDouble(number);
    scalar.imag = PyComplex_ImagAsDouble(number);
  } else {
    require<ErrorKind::Type>(number == Py_None, "expected a number, got ", Py_TYPE(number)->tp_name);
    scalar.kind = Scalar::kNone;
  }
  return scalar;
}

bool holds(DType* dtype, const Scalar& scalar) {
  if (dtype->category == Category::Bool) return true;
  if (scalar.imag != 0 && dtype->category != Category::Complex) return false;
  const double value = scalar.to<double>();
  if (dtype->is_inexact()) {
    const ScalarType type = real_dtype(dtype)->type();
    const double largest = type == ScalarType::Float16   ? 65504
                           : type == ScalarType::Float64 ? HUGE_VAL
                                                         : 0x1.fffffep127;
    return !std::isfinite(value) || std::abs(value) <= largest;
  }
  if (dtype->type() == ScalarType::Int64 && scalar.kind <= Scalar::kInteger) return true;
  // A small negative integer may stand for its two's complement in uint8.
  if (dtype->type() == ScalarType::UInt8) return value < 256 && value > (scalar.kind == Scalar::kInteger ? -256 : -1);
  const double bound = std::ldexp(1, 8 * dtype->item_size - 1);
  return value >= -bound && value < bound;
}

Scalar to_scalar_within(PyObject* number, DType* dtype) {
  const Scalar scalar = to_scalar(number);
  require(scalar.is_none() || holds(dtype, scalar), "the value ", number, " cannot be held by ", dtype,
          " without overflow");
  return scalar;
}

void store_scalar(void* address, ScalarType type, const Scalar& value) {
  visit_type(type, [&]<class T>() { store(address, value.to<T>()); });
}

Ref load_number(const void* address, ScalarType type) {
  return visit_type(type, [&]<class T>() {
    const T value = load<T>(address);
    if constexpr (std::is_same_v<T, Bool>)
      return share(py_bool(value));
    else if constexpr (std::is_integral_v<T>)
      return py_int(value);
    else if constexpr (is_complex<T>)
      return own(PyComplex_FromDoubles(value.real(), value.imag()));
    else
      return own(PyFloat_FromDouble(convert<double>(value)));
  });
}

}  // namespace rushlight
