// The transforms' layer of the dispatcher: gives a call to the latest level among its tensors. See Note [Levels].
#include <algorithm>

#include "autograd/node.h"
#include "core/journal.h"
#include "dispatch/dispatch.h"
#include "dispatch/writes.h"
#include "transforms/level.h"

namespace rushlight {
namespace {

constexpr Layers kAboveTransforms = kFunctionModes | kOverrides | kAutocast;

// Replaces each tensor argument by `change(tensor)`, which may give null to keep it.
template <class Change>
void change_arguments(Call& call, const Change& change) {
  const auto changed = [&](PyObject* item) {
    Ref other = change(as_tensor(item));
    return other ? other : share(item);
  };
  for (int i : call.op->tensor_parameters) {
    PyObject* given = call.args[i];
    if (is_tensor(given))
      call.replace(i, changed(given));
    else if (PyTuple_Check(given))
      call.replace(i, tuple_of(Py_SIZE(given), [&](int64_t k) { return changed(items_of(given)[k]); }));
  }
}

// Makes the call again, without any `out=`, on changed tensors.
template <class Change>
Ref call_again(const Call& call, const Change& change) {
  Call again(call.op, call.thread);
  std::copy_n(call.args, call.op->parameters.size(), again.args);
  change_arguments(again, change);
  if ((again.in_place = call.in_place)) again.destination = again.args[0];
  Ref result = dispatch(again, layers_for(again) & ~kAboveTransforms);
  if (!call.in_place) return result;
  Tensor* written = call.tensor(0);
  if (call.op->family == Family::kView && written != again.tensor(0)) written->show_data_of(again.tensor(0));
  return share(written);
}

Ref call_as_it_is(Call& call) {
  return call_again(call, [](Tensor*) { return nullptr; });
}

Ref call_unwrapped(const Call& call, Level* level) {
  return call_again(call, [&](Tensor* tensor) { return tensor->level == level ? tensor->inner : nullptr; });
}

// Passes a call on from a reverse level. The levels outside it record only if they did when it was opened.
Ref pass_on(Call& call, Level* level, bool wraps) {
  Ref result;
  {
    const Scoped outside(call.thread.grad_enabled, call.thread.grad_enabled && level->records_outside);
    result = call_unwrapped(call, level);
  }
  if (!wraps || call.in_place) return result;
  const bool several = PyTuple_Check(result);
  const auto wrapped = [&](PyObject* item) -> Ref {
    if (!is_tensor(item) || !as_tensor(item)->dtype->is_inexact()) return share(item);
    TensorRef wrapper = wrap(level, as_tensor(item));
    if (call.op->family == Family::kView) track_view(wrapper, call.tensor(0), call.thread, several);
    return wrapper;
  };
  if (!several) return wrapped(result);
  return tuple_of(Py_SIZE(result.get()), [&](int64_t i) { return wrapped(items_of(result)[i]); });
}

// Ordinary autograd, on the level's wrappers. What it need not follow comes back unwrapped.
Ref reverse_level(Call& call, Level* level) {
  const Operator& op = *call.op;
  const bool differentiable =
      !op.derivatives.empty() || op.decomposition || (call.in_place && op.family != Family::kView);
  if (!differentiable || !call.thread.records())
    return pass_on(call, level, differentiable && op.family == Family::kView);
  if (call.in_place && call.tensor(0)->level != level) raise_to(level, call.tensor(0));
  // To this level, a tensor of an earlier one is a constant.
  change_arguments(call, [&](Tensor* tensor) {
    return tensor->level != level && (tensor->requires_grad() || tensor->inference) ? wrap(level, tensor) : nullptr;
  });
  const Scoped recording(call.recording_level, level);
  return autograd_layer(call, kTransforms);
}

Ref arguments_of(const Call& call) {
  return tuple_of(call.op->parameters.size(), [&](int i) { return share(call.args[i]); });
}

Ref run_level_rule(Call& call, Level* level) {
  const Scoped off(call.thread.layers_off, call.thread.layers_off | kAboveTransforms);
  return call_python(own(PyObject_GetItem(level->rules, call.op)), level, call.op, arguments_of(call),
                     py_bool(call.in_place));
}

Ref forward_level(Call& call, Level* level) {
  const bool follows = !call.thread.inference;
  if (follows && call.op->derivatives.empty() && call.op->decomposition) return run_composite(call, decomposition_rule);
  struct Suspension {
    ~Suspension() { resume(level); }
    Level* level;
  };
  suspended_levels.push_back(level);
  const Suspension suspension{level};
  return follows ? run_level_rule(call, level) : call_as_it_is(call);
}

// Whether a formula's operands broadcast and promote as they should with the batch dimension in front.
bool lines_up(const Call& call, Level* level) {
  int most = 0, fewest = kMaxDims;
  const DType* dtype = nullptr;
  bool mixed = false;
  call.for_each_tensor([&](Tensor* tensor, int i) {
    most = std::max(most, tensor->ndim());
    if (tensor->level == level) fewest = std::min(fewest, tensor->ndim());
    if (call.op->parameters[i].kind != Parameter::kMask)
      mixed |= dtype && dtype != tensor->dtype, dtype = tensor->dtype;
  });
  return most == fewest && (most || !mixed) && (!call.in_place || call.tensor(0)->level == level);
}

Ref batch_level(Call& call, Level* level) {
  Ref result;
  if (call.op->family == Family::kPointwise && lines_up(call, level)) {
    result = call_unwrapped(call, level);
    require<ErrorKind::Type>(is_tensor(result), "expected a tensor, got ", Py_TYPE(result.get())->tp_name);
    if (!call.in_place) result = wrap(level, as_tensor(result));
  } else {
    result = run_level_rule(call, level);
  }
  PyObject* whole = result;
  for (PyObject* item : results_in(whole)) {
    if (!is_tensor(item) || as_tensor(item)->level != level) continue;
    Tensor* made = as_tensor(item);
    if (call.op->family != Family::kView) {
      // A new tensor is dense, which it is not if the batch dimension lies among the others.
      static Supplied contiguous("contiguous");
      if (!call.in_place && !made->contiguous && !is_dense(*made)) rewrap(made, tensor_from(contiguous, made->inner));
    } else if (call.in_place) {
      rewrap(call.tensor(0), made->inner);
      count_write(call.tensor(0), call.thread);
    } else if (!call.op->derivatives.empty()) {
      track_view(made, call.tensor(0), call.thread, item != whole);
    }
  }
  return call.in_place ? share(call.destination) : result;
}

// A composite's parts meet the levels by themselves. If `vmap` refuses one of them, Python may know another way.
Ref rule_or_rescue(Call& call) {
  static Supplied rescue_composite("rescue_composite");
  try {
    return call.op->rule(call);
  } catch (const PythonError&) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    const bool refused = value && PyObject_HasAttrString(value, "vmap_level");
    const Ref error = share(value);
    PyErr_Restore(type, value, traceback);
    if (!refused) throw;
    PyErr_Clear();
    return rescue_composite(call.op, arguments_of(call), error);
  }
}

}  // namespace

Ref transform_layer(Call& call, Layers remaining) {
  if (call.recording_level) return pass_on(call, call.recording_level, true);
  if (call.op->family == Family::kComposite) return run_composite(call, rule_or_rescue);
  Level* top = nullptr;
  bool outlived = false;
  call.for_each_tensor([&](Tensor* tensor, int) {
    outlived |= live_part(tensor) != tensor;
    top = top_level(live_part(tensor), top);
  });
  Owned<Level> level = share(top);
  if (call.op->draws && call.thread.layers_on & kTransforms) {
    static Supplied innermost_vmap("innermost_vmap");
    if (Ref found = innermost_vmap(); PyObject_TypeCheck(found, level_type))
      if (!level || level->order < static_cast<Level*>(found.get())->order) level = std::move(found).as<Level>();
  }
  if (call.destination && !call.in_place) {
    bool plain = !level && !outlived;
    for (PyObject* out : results_in(call.destination)) plain &= !top_level(as_tensor(out), nullptr);
    if (!plain) return run_composite(call, call_as_it_is);
  }
  if (outlived) return call_again(call, [](Tensor* tensor) { return share(live_part(tensor)); });
  if (!level) return dispatch(call, remaining);
  const journal::Span span(journal::kLayer, Layers(kTransforms));
  if (journal::first) call_method(level, "note");
  switch (level->kind) {
    case Level::kBatch: return batch_level(call, level);
    case Level::kReverse: return reverse_level(call, level);
    default: return forward_level(call, level);
  }
}

}  // namespace rushlight
