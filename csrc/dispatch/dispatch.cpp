#include "dispatch/dispatch.h"

#include <algorithm>
#include <bit>

#include "core/journal.h"
#include "dispatch/writes.h"

namespace rushlight {
namespace {

Ref call_body(Call& call, PyObject* body) {
  return vectorcall(body, call.args, call.op->positional_count, call.op->keyword_names);
}

// Beside kAutocast in `seen_by`, it says that the operator has a policy for a GPU and none for the CPU.
constexpr Layers kOnlyOffCpu = 1 << 14;

bool has_autocast_policy(const Call& call) {
  if (!(call.op->seen_by & kOnlyOffCpu)) return true;
  bool off_cpu = false;
  call.for_each_tensor([&](Tensor* tensor, int) { off_cpu |= tensor->device() != cpu_device; });
  return off_cpu;
}

Ref python_layer(Call& call, Layers layer) {
  PyObject* handler = layer_handlers[std::countr_zero(layer)];
  require(handler, "a dispatcher layer is on, but has no handler");
  const Ref args = tuple_of(call.op->parameters.size(), [&](int i) { return share(call.args[i]); });
  // The handler goes on by calling the operator again, which the layers down to its own must not see twice.
  const Scoped off(call.thread.layers_off, call.thread.layers_off | ((2 * layer - 1) & kOffInRules));
  return call_python(share(handler), call.op, args, call.destination ? call.destination : Py_None,
                     py_bool(call.in_place));
}

// Whether the Python exception that is set says that the kernel table lacks a cell; if so, it is cleared.
bool clear_missing_kernel() {
  if (!PyErr_ExceptionMatches(PyExc_NotImplementedError)) return false;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  const bool missing = value && PyObject_HasAttrString(value, "missing_cell");
  PyErr_Restore(type, value, traceback);
  if (missing) PyErr_Clear();
  return missing;
}

Ref run_view(Call& call) {
  Ref result = call.op->rule(call);
  Tensor* input = call.tensor(0);
  PyObject* whole = result;
  const std::span<PyObject*> views = results_in(whole);
  for (PyObject* view : views)
    require(is_tensor(view) && view != input && as_tensor(view)->storage == input->storage,
            "a view's rule must return new aliases of its input");
  if (call.in_place) {
    require_writable_metadata(input, call.thread);
    input->show_data_of(as_tensor(views[0]));
    count_write(input, call.thread);
    return share(call.args[0]);
  }
  if (!call.op->derivatives.empty())
    for (PyObject* view : views) track_view(as_tensor(view), input, call.thread, view != whole);
  return result;
}

inline Ref run_rule(Call& call) {
  if (call.op->family == Family::kComposite) return run_composite(call, call.op->rule);
  if (call.op->family == Family::kView) return run_view(call);
  return call.destination || call.op->mutates ? run_writing_rule(call) : call.op->rule(call);
}

}  // namespace

void track_view(Tensor* view, Tensor* input, const ThreadState& thread, bool one_of_several) {
  // What a rule makes along the way is its own business, and an inference tensor has no history to keep right.
  if (thread.in_rule() || input->inference) return;
  view->base = input->base ? input->base : share(input);
  view->history_version = view->version.get();
  view->origin = thread.inference       ? ViewOrigin::kInference
                 : !thread.grad_enabled ? ViewOrigin::kNoGrad
                 : one_of_several       ? ViewOrigin::kOneOfSeveral
                 : input->base          ? input->origin
                                        : ViewOrigin::kOrdinary;
}

bool has_overrides(std::span<PyObject* const> values) {
  static PyObject* const name = PyUnicode_InternFromString("__torch_function__");
  const auto overrides = [](PyObject* value) -> bool {
    return is_tensor(value) ? as_tensor(value)->own_layers & kOverrides : !!_PyType_Lookup(Py_TYPE(value), name);
  };
  if (thread_state.layers_off & kOverrides) return false;
  return std::ranges::any_of(values, [&](PyObject* value) {
    if (!PyList_CheckExact(value) && !PyTuple_CheckExact(value)) return overrides(value);
    return std::ranges::any_of(std::span(PySequence_Fast_ITEMS(value), Py_SIZE(value)), overrides);
  });
}

Ref call_overrides(PyObject* function, PyObject* const* args, int64_t count, PyObject* keywords) {
  static Supplied run_overrides("run_overrides");
  journal::attend();
  const Layers layer = active_layers(0, thread_state) & kFunctionModes ? kFunctionModes : kOverrides;
  const journal::Span span(journal::kLayer, layer, function);
  const Ref named = own(PyDict_New());
  for (int k = 0; keywords && k < Py_SIZE(keywords); ++k)
    check_status(PyDict_SetItem(named, items_of(keywords)[k], args[count + k]));
  return run_overrides(function, tuple_of(count, [&](int64_t i) { return share(args[i]); }), named);
}

TensorRef detached(Tensor* tensor) {
  if (!(tensor->own_layers & kObservers)) {
    TensorRef alias = alias_of(tensor);
    if (tensor->own_layers & kTransforms) alias->share_levels(tensor);
    return alias;
  }
  const Scoped off(thread_state.layers_off, Layers(kOffInRules & ~kObservers));
  return tensor_from(ops::detach, tensor);
}

Ref python_rule(Call& call) {
  if (call.op->family == Family::kComposite) return call_body(call, call.op->body);
  const Scoped off(call.thread.layers_off, kOffInRules);
  const Scoped running(call.thread.rule_call, &call);
  try {
    return call_body(call, call.op->body);
  } catch (const PythonError&) {
    if (!call.op->decomposition || !clear_missing_kernel()) throw;
  }
  return decomposition_rule(call);
}

Ref decomposition_rule(Call& call) {
  journal::write(journal::kDecompose);
  return call_body(call, call.op->decomposition);
}

Ref run_composite(Call& call, Rule body) {
  if (!call.destination) return body(call);
  bool recorded = false;
  if (call.thread.records())
    call.for_each_tensor([&](Tensor* tensor, int) {
      recorded |= tensor->requires_grad() || (tensor->own_layers & kTransforms && is_differentiated(tensor));
    });
  // The body's operators may save the tensor that is about to be overwritten.
  if (recorded && call.in_place) clone_overwritten_arguments(call);
  const Ref result = body(call);
  PyObject* whole = result;
  if (recorded && !call.in_place)
    for (PyObject* item : results_in(whole))
      if (is_tensor(item) && as_tensor(item)->requires_grad()) fail_recorded_out();
  deliver(result, call);
  return share(call.destination);
}

Ref dispatch(Call& call, Layers remaining) {
  if (!remaining) return run_rule(call);
  const Layers layer = remaining & -remaining;
  if (layer == kTransforms) return transform_layer(call, remaining ^ layer);  // which journals each level
  if (layer == kAutocast && !has_autocast_policy(call)) return dispatch(call, remaining ^ layer);
  const journal::Span span(journal::kLayer, layer);
  if (layer == kAutograd) return autograd_layer(call, remaining ^ layer);
  Ref result = python_layer(call, layer);
  // That layer is never off, so its handler cannot go on by calling the operator again.
  return layer == kLayouts && result.get() == Py_NotImplemented ? dispatch(call, remaining ^ layer) : result;
}

}  // namespace rushlight
