#include "dispatch/fusion.h"

#include "dispatch/kernel_table.h"

namespace rushlight {
namespace {

bool is_ordinary(const Tensor* tensor) {
  return tensor->numel && tensor->is_strided() && tensor->dtype->is_builtin() &&
         tensor->dtype->category != Category::Complex && !tensor->has_bits() && !tensor->storage->shrunk;
}

Ref view_of(const Tensor* tensor) {
  return pack(tensor->dtype, tuple_of_ints(tensor->sizes), tuple_of_ints(tensor->strides), py_int(tensor->offset));
}

}  // namespace

bool defer(Operator* formula, DType* dtype, Tensor* out, std::span<PyObject* const> operands) {
  static Supplied defer_kernel("defer_kernel");
  Storage* storage = out->storage;
  const bool fills_storage = out->numel * out->dtype->item_size == storage->size && is_dense(*out);
  if (!is_ordinary(out) || !fills_storage || storage->is_exposed() || storage->device == meta_device) return false;
  for (PyObject* operand : operands) {
    const Tensor* tensor = is_tensor(operand) ? as_tensor(operand) : nullptr;
    if (tensor && (!is_ordinary(tensor) || tensor->device() != storage->device)) return false;
    // What others can write must be read now. For a small operand, a copy will do.
    if (tensor && tensor->storage->is_exposed() && tensor->numel > out->numel / 8) return false;
  }
  const Ref views = tuple_of(operands.size(), [](int) { return none(); });
  const Ref sources = tuple_of(operands.size(), [&](int i) -> Ref {
    if (!is_tensor(operands[i])) return share(operands[i]);
    TensorRef tensor = share(as_tensor(operands[i]));
    if (tensor->storage->is_exposed()) {
      tensor = empty_like(tensor, tensor->dtype, tensor->device());
      copy_elements(tensor, as_tensor(operands[i]));
    }
    Py_SETREF(items_of(views)[i], view_of(tensor).release());
    return tensor->storage;
  });
  thread_state.has_deferred = true;
  return defer_kernel(formula ? formula : Py_None, dtype, storage, view_of(out), sources, views).get() == Py_True;
}

void Fusing::finish() {
  static Supplied settle_pending("settle_pending");
  if (!outermost_) return;
  thread_.layers_on &= ~kFusion;
  if (std::exchange(thread_.has_deferred, false)) settle_pending();
}

void Fusing::fail_after_finishing() {
  raise_current_exception();
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  // The first error is the program's. Work that fails here stays pending, and fails again for whoever needs it.
  guarded([&] { return finish(), 0; });
  PyErr_Restore(type, value, traceback);
  throw PythonError();
}

}  // namespace rushlight
