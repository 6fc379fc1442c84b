// The way of a call: down through the layers that are on, to the rule.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

inline Layers active_layers(Layers of_tensors, const ThreadState& thread) {
  return (of_tensors | thread.layers_on) & ~(thread.layers_off | (thread.records() ? 0 : Layers(kAutograd)));
}

// Sends a call through the layers that its tensors and its thread turn on.
Ref dispatch(Call& call);

// For a layer: goes on with the layers below it.
Ref dispatch_below(Call& call, Layers remaining);

// Runs a body of plain operators with the layers on, and writes its result to the call's destination, if any.
Ref run_composite(Call& call, Rule body);

Ref python_rule(Call& call);
Ref decomposition_rule(Call& call);

// The layers written in Python: `handler(operator, args, destination, in_place)`, by the layer's position.
inline PyObject* layer_handlers[kLayerCount];

// Declared in autograd/record.cpp, which sits on top of this file.
Ref autograd_layer(Call& call, Layers remaining);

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
inline Supplied add("add"), add_("add_"), clone("clone"), copy_("copy_"), fill_("fill_"), sum("sum"), view("view");
}

}  // namespace rushlight
