// Subscripts made of integers, slices, None and `...`. Any other key goes to `operators/indexing.py`.
#include "core/journal.h"
#include "dispatch/boundary.h"
#include "dispatch/dispatch.h"
#include "python/binding.h"
#include "rules/views.h"

namespace rushlight {
namespace {

struct Step {
  enum Kind { kSelect, kSlice, kNewAxis, kEllipsis } kind;
  int64_t start = 0, stop = 0, step = 1;
};
using Steps = SmallVector<Step, 8>;

// The integer that an item of a key stands for, or null. A bool is a mask, not an integer.
Ref as_index(PyObject* item) {
  if (PyLong_CheckExact(item)) return share(item);
  if (!is_tensor(item)) {
    Ref number = as_number(item);
    return number && PyLong_CheckExact(number) ? number : nullptr;
  }
  Tensor* tensor = as_tensor(item);
  const bool integer = tensor->dtype->category == Category::Integer && tensor->dtype->type() != ScalarType::UInt8;
  return integer && !tensor->ndim() && tensor->device() == cpu_device && !is_batched(tensor) ? item_of(tensor)
                                                                                             : nullptr;
}

// Reads the whole key before the tensor is looked at, since reading can run Python code.
bool read_key(PyObject* key, Steps& steps) {
  for (PyObject* item : results_in(key)) {
    if (PySlice_Check(item)) {
      Py_ssize_t start, stop, step;
      check_status(PySlice_Unpack(item, &start, &stop, &step));
      steps.push_back({Step::kSlice, start, stop, step});
    } else if (item == Py_None || item == Py_Ellipsis) {
      steps.push_back({item == Py_None ? Step::kNewAxis : Step::kEllipsis});
    } else if (const Ref index = as_index(item)) {
      steps.push_back({Step::kSelect, saturated(index)});
    } else {
      return false;
    }
  }
  return true;
}

// Calls `apply(step, dim)` with the dimension that each step meets once the earlier ones are done.
template <class Apply>
void walk(const Steps& steps, int ndim, const Apply& apply) {
  int named = 0, dim = 0;
  for (const Step& step : steps) named += step.kind <= Step::kSlice;
  require<ErrorKind::Index>(named <= ndim, "too many indices for a tensor with ", ndim, " dimensions: got ", named);
  for (const Step& step : steps) {
    if (step.kind == Step::kEllipsis) {
      dim += ndim - std::exchange(named, ndim);
    } else {
      apply(step, dim);
      dim += step.kind != Step::kSelect;
    }
  }
}

// With a layer on, or a journal open, each step is an operator that it sees.
TensorRef view_by_operators(Tensor* tensor, const Steps& steps) {
  static Supplied select("select"), slice("slice"), unsqueeze("unsqueeze"), alias("alias");
  TensorRef view = share(tensor);
  walk(steps, tensor->ndim(), [&](const Step& step, int dim) {
    if (step.kind == Step::kSelect)
      view = tensor_from(select, view, py_int(dim), py_int(step.start));
    else if (step.kind == Step::kNewAxis)
      view = tensor_from(unsqueeze, view, py_int(dim));
    else if (steps.size() == 1 || step.start || step.step != 1 || step.stop != PY_SSIZE_T_MAX)
      view = tensor_from(slice, view, py_int(dim), py_int(step.start), py_int(step.stop), py_int(step.step));
  });
  return view == tensor ? tensor_from(alias, tensor) : view;
}

TensorRef view_by_steps(Tensor* tensor, const Steps& steps) {
  const ThreadState& thread = thread_state;
  if (active_layers(tensor->layers(), thread) & (kLayouts | kTransforms | kAutograd | kObservers) || journal::current())
    return view_by_operators(tensor, steps);
  TensorRef view = alias_of(tensor);
  Geometry& geometry = *view.get();
  walk(steps, view->ndim(), [&](const Step& step, int dim) {
    if (step.kind == Step::kSelect)
      select_in(geometry, dim, step.start);
    else if (step.kind == Step::kNewAxis)
      unsqueeze_in(geometry, dim);
    else
      slice_in(geometry, dim, step.start, step.stop, step.step);
  });
  view->measure();
  track_view(view, tensor, thread);
  return view;
}

// The result of a subscript that a mode or a subclass takes over, or else null.
Ref overridden(const char* method, std::initializer_list<PyObject*> args) {
  if (!(active_layers(as_tensor(*args.begin())->own_layers, thread_state) & (kFunctionModes | kOverrides)))
    return nullptr;
  return call_overrides(attribute(reinterpret_cast<PyObject*>(tensor_type), method), args.begin(), args.size(),
                        nullptr);
}

}  // namespace

PyObject* get_item(PyObject* self, PyObject* key) {
  static Supplied advanced("get_item");
  return guarded([&] {
    if (Ref result = overridden("__getitem__", {self, key})) return result;
    Steps steps;
    return read_key(key, steps) ? Ref(view_by_steps(as_tensor(self), steps)) : advanced(self, key);
  });
}

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  static Supplied advanced("set_item"), assign("assign_to_view");
  return guarded([&] {
    require<ErrorKind::Type>(value, "a tensor's items cannot be deleted");
    if (overridden("__setitem__", {self, key, value})) return 0;
    Steps steps;
    if (!read_key(key, steps)) return advanced(self, key, value), 0;
    const TensorRef view = view_by_steps(as_tensor(self), steps);
    if (is_plain_number(value) && !(view->dtype->is_inexact() && view->dtype->item_size == 2))
      ops::fill_(view, value);
    else if (is_tensor(value) && as_tensor(value)->ndim() <= view->ndim())
      ops::copy_(view, value);
    else
      assign(view, value);
    return 0;
  });
}

}  // namespace rushlight
