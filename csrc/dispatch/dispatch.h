// The way of a call: down through the layers that are on, to the rule.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

inline Layers active_layers(Layers of_tensors, const ThreadState& thread) {
  return (of_tensors | thread.layers_on) & ~(thread.layers_off | (thread.records() ? 0 : Layers(kAutograd)));
}

// The layers that a call's tensors and its thread turn on, and that have business with its operator.
inline Layers layers_for(Call& call) {
  Layers layers = 0;
  call.for_each_tensor([&](Tensor* tensor, int) { layers |= tensor->layers(); });
  if (call.destination && !call.in_place)
    for (PyObject* out : results_in(call.destination)) layers |= as_tensor(out)->layers();
  return active_layers(layers, call.thread) & call.op->seen_by;
}

// Sends a call through the given layers to its rule. Each layer goes on by calling this with those below it.
Ref dispatch(Call& call, Layers remaining);

// Whether any of the values, or an item of a list among them, has a `__torch_function__` that is in force.
bool has_overrides(std::span<PyObject* const> values);

// Hands a public call to the function modes and to its arguments' `__torch_function__`.
Ref call_overrides(PyObject* function, PyObject* const* args, int64_t count, PyObject* keywords);

// Another tensor with the same elements and version, and no history. A wrapper makes it for itself.
TensorRef detached(Tensor* tensor);

// Runs a body of plain operators with the layers on, and writes its result to the call's destination, if any.
Ref run_composite(Call& call, Rule body);

Ref python_rule(Call& call);
Ref decomposition_rule(Call& call);

// The layers written in Python: `handler(operator, args, destination, in_place)`, by the layer's position.
inline PyObject* layer_handlers[kLayerCount];

// Declared in autograd/record.cpp, which sits on top of this file.
Ref autograd_layer(Call& call, Layers remaining);

// These three are in transforms/, which sits on top of autograd. The last two look through every wrapper.
Ref transform_layer(Call& call, Layers remaining);
bool is_batched(const Tensor* tensor);
bool is_differentiated(const Tensor* tensor);

// Marks `view` as showing the elements of `input`, which decides where a write to it will be recorded.
void track_view(Tensor* view, Tensor* input, const ThreadState& thread, bool one_of_several = false);

// Calls an operator that returns one tensor.
template <class... Args>
TensorRef tensor_from(Supplied& function, const Args&... args) {
  Ref result = function(args...);
  require<ErrorKind::Type>(is_tensor(result), "expected a tensor, got ", Py_TYPE(result.get())->tp_name);
  return std::move(result).as<Tensor>();
}

// The operators that the core itself calls.
namespace ops {
inline Supplied add("add"), add_("add_"), clone("clone"), copy_("copy_"), detach("detach"), fill_("fill_"), sum("sum"),
    view("view");
}

}  // namespace rushlight
