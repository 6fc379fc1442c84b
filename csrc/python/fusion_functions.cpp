// What `rushlight/compiler` needs of the core.
#include <unordered_map>
#include <unordered_set>

#include "dispatch/fusion.h"
#include "dispatch/kernel_table.h"
#include "python/binding.h"

namespace rushlight {
namespace {

PyObject* call_fused(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    require<ErrorKind::Type>(count, "expected something to call");
    return Fusing().run([&] { return vectorcall(args[0], args + 1, count - 1, keywords); });
  });
}

// Whether nothing can reach a storage but the saved tensors of some nodes. All of them come as weak references.
bool is_only_saved(PyObject* home, PyObject* savers) {
  PyObject* storage = PyWeakref_GetObject(home);
  if (!storage) throw PythonError();
  std::unordered_set<const Node*> nodes;
  std::unordered_map<Tensor*, int64_t> holders;
  const Ref references = own(PySequence_Tuple(savers));
  for (PyObject* reference : items_of(references)) {
    PyObject* object = PyWeakref_GetObject(reference);
    if (!object) throw PythonError();
    if (object == Py_None || !nodes.insert(from_python<Node*>(object)).second) continue;
    for (const Saved& entry : static_cast<Node*>(object)->saved) {
      Tensor* tensor = entry.value && is_tensor(entry.value) ? as_tensor(entry.value) : nullptr;
      if (!tensor || tensor->storage.object() != storage) continue;
      if (!holders[tensor]++ && tensor->base) ++holders[tensor->base];
    }
  }
  for (const auto& [tensor, count] : holders)
    if (Py_REFCNT(static_cast<PyObject*>(tensor)) != count) return false;
  return Py_REFCNT(storage) == std::ssize(holders);
}

// Another storage over the same memory, whose reads and writes force nothing.
StorageRef stand_in_for(Storage* storage) {
  storage->allocate();
  StorageRef other = borrow_memory(storage->address, storage->size, false, pack(storage));
  other->device = storage->device;
  other->payload = storage->payload;
  return other;
}

// The addresses of a reduction's loops, which fused kernels call.
Dims reduction_loops(Operator* op, DType* dtype) {
  const Cell* cell = op->kernel ? op->kernel->compiled(cpu_device, strided_layout, dtype) : nullptr;
  require(cell && cell->reduction, "expected a reduction that has loops for ", dtype);
  const ReductionBody& body = *cell->reduction;
  return {int64_t(body.start), int64_t(body.fold_rows), int64_t(body.fold_columns), int64_t(body.merge),
          int64_t(body.finish)};
}

}  // namespace

void bind_fusion(PyObject* module) {
  add_functions(
      module,
      {
          {"call_fused", erase(call_fused), METH_FASTCALL | METH_KEYWORDS, "Calls a function with fusion on."},
          function("is_only_saved", [](PyObject* home, PyObject* savers) { return is_only_saved(home, savers); }),
          function("stand_in_for", [](Storage* storage) { return stand_in_for(storage); }),
          function("unforced_address",
                   [](Storage* storage) { return storage->allocate(), reinterpret_cast<int64_t>(storage->address); }),
          function("reduction_loops", [](Operator* op, DType* dtype) { return reduction_loops(op, dtype); }),
          function("unallocated_storage",
                   [](int64_t bytes, Device* device) {
                     StorageRef storage = new_storage(bytes, meta_device);
                     return storage->device = device, storage;
                   }),
          function("least_deferred", [] { return least_deferred; }),
          function("swap_least_deferred", [](int64_t work) { return std::exchange(least_deferred, work); }),
      });
}

}  // namespace rushlight
