// The native rule of `tensor(data)`, for nested sequences of numbers.
#include "core/promotion.h"
#include "dispatch/boundary.h"
#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"
#include "rules/options.h"

namespace rushlight {
namespace {

bool is_nest(PyObject* object) { return PyList_CheckExact(object) || PyTuple_CheckExact(object); }

class Reader {
 public:
  explicit Reader(PyObject* data) {
    Ref level = plain(data);
    while (is_nest(level)) {
      require<ErrorKind::Value>(sizes.size() < kMaxDims, "the sequences are nested more than 64 deep");
      if (!sizes.push_back(Py_SIZE(level.get()))) break;
      level = plain(PySequence_Fast_GET_ITEM(level.get(), 0));
    }
    // Asking for the room first refuses a short list of long lists before it is walked.
    const int64_t count = checked_numel(sizes);
    room_ = empty({count, sizeof(Scalar)}, dtype_of(ScalarType::UInt8), cpu_device);
    next_ = reinterpret_cast<Scalar*>(room_->write());
    read(data, 0);
  }

  std::span<const Scalar> values() const { return {reinterpret_cast<const Scalar*>(room_->read()), next_}; }

  Dims sizes;
  DType* dtype = nullptr;  // that the elements promote to
  bool has_huge_integer = false;

 private:
  void note(DType* seen) { dtype = !dtype || dtype == seen ? seen : promote_types(dtype, seen); }

  // A list, tuple or number that stands for `object`. An array or a tensor also brings its own dtype.
  Ref plain(PyObject* object, bool* typed = nullptr) {
    static Supplied plain_data("plain_data");
    if (is_nest(object) || is_plain_number(object)) return share(object);
    const Ref answer = plain_data(share(object));
    if (PyObject* own_dtype = items_of(answer)[1]; own_dtype != Py_None && typed) {
      note(static_cast<DType*>(own_dtype));
      *typed = true;
    }
    return share(items_of(answer)[0]);
  }

  void read(PyObject* object, int dim, bool typed = false) {
    const Ref item = plain(object, &typed);
    if (dim == sizes.size()) {
      require<ErrorKind::Type>(!is_nest(item), "expected a number at depth ", dim, ", got a sequence");
      if (!typed) note(dtype_of_number(item));
      *next_ = to_scalar(item);
      has_huge_integer |= next_++->kind == Scalar::kFloat && PyLong_Check(item);
      return;
    }
    require<ErrorKind::Type>(is_nest(item), "expected a sequence at depth ", dim, ", got a number");
    for (int64_t i = 0;; ++i) {
      // Checked each time, since converting an item can run code that changes the list.
      require<ErrorKind::Value>(Py_SIZE(item.get()) == sizes[dim], "expected sequence of length ", sizes[dim],
                                " at dim ", dim, " (got ", Py_SIZE(item.get()), ")");
      if (i == sizes[dim]) break;
      read(PySequence_Fast_GET_ITEM(item.get(), i), dim + 1, typed);
    }
    if (sizes[dim] > 64 || dim + 2 < sizes.size()) check_status(PyErr_CheckSignals());
  }

  TensorRef room_;
  Scalar* next_;
};

RL_RULE(tensor) {
  static Supplied tensor_from_array("tensor_from_array");
  PyObject* data = call.args[0];
  if (!is_nest(data) && !is_plain_number(data)) {
    const Options options(call, nullptr, nullptr);
    Ref copy = tensor_from_array(data, call.args[1], call.args[3]);
    if (copy != Py_None) return copy;
  }
  const Reader reader(data);
  const Options options(call, reader.dtype ? reader.dtype : default_dtype);
  require<ErrorKind::Overflow>(!reader.has_huge_integer || options.dtype->is_inexact(),
                               "an integer does not fit in 64 bits");
  const ScalarType widest = options.dtype->is_inexact() ? ScalarType::Float64 : ScalarType::Int64;
  DType* dtype = options.dtype->is_builtin() ? options.dtype : dtype_of(widest);
  TensorRef out = empty(reader.sizes, dtype, cpu_device);
  const bool checked =
      dtype->category == Category::Integer || (reader.dtype && reader.dtype->category == Category::Complex);
  visit_type(dtype->type(), [&]<class T>() {
    T* element = reinterpret_cast<T*>(out->write());
    for (const Scalar& value : reader.values()) {
      if (checked) {
        require<ErrorKind::Type>(value.kind != Scalar::kComplex || is_complex<T> || std::is_same_v<T, Bool>,
                                 "expected real numbers for ", dtype, ", got a complex one");
        require(dtype->is_inexact() || holds(dtype, value), "the value ", value.to<double>(), " cannot be held by ",
                dtype, " without overflow");
      }
      *element++ = value.to<T>();
    }
  });
  if (options.device == cpu_device && options.dtype == dtype) return out;
  TensorRef moved = empty(reader.sizes, options.dtype, options.device);
  copy_elements(moved, out);
  return moved;
}

}  // namespace
}  // namespace rushlight
