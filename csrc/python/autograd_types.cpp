// The Python faces of graph nodes, the engine and autograd's modes.
#include "autograd/engine.h"
#include "autograd/history.h"
#include "autograd/record.h"
#include "dispatch/dispatch.h"
#include "python/binding.h"

namespace rushlight {
namespace {

Ref edge_object(const Edge& edge) { return pack(edge.node ? edge.node.object() : Py_None, py_int(edge.index)); }

// Each item is a tensor, or a (node, index) pair.
SmallVector<Edge, 4> edges_from(PyObject* sequence) {
  SmallVector<Edge, 4> edges;
  const Ref items = own(PySequence_Tuple(sequence));
  for (PyObject* item : items_of(items)) {
    if (is_tensor(item)) {
      edges.push_back(gradient_edge(as_tensor(item)));
      continue;
    }
    require<ErrorKind::Type>(PyTuple_Check(item) && Py_SIZE(item) >= 2, "expected a tensor or a gradient edge, got ",
                             Py_TYPE(item)->tp_name);
    Node* node = from_python<Node*>(items_of(item)[0]);
    const int64_t index = to_int(items_of(item)[1]);
    require(index >= 0 && index < node->results.size(), "the node has no result ", index);
    edges.push_back({share(node), static_cast<int>(index)});
  }
  return edges;
}

Ref backward(PyObject* outputs, PyObject* grads, PyObject* inputs, bool retain_graph, bool create_graph,
             bool accumulate) {
  const SmallVector<Edge, 4> roots = edges_from(outputs), targets = edges_from(inputs);
  for (int i = 0; i < roots.size(); ++i)
    require(roots[i].node, "element ", i, " of the outputs does not require grad and does not have a grad_fn");
  return tuple_of_gradients(
      run_backward(roots, gradients_from(grads, roots.size()), targets, {retain_graph, create_graph, accumulate}));
}

Ref apply_node(Node* node, PyObject* given, PyObject* needs) {
  Gradients grads = gradients_from(given, node->results.size());
  SmallVector<bool, 8> needed;
  const Ref flags = own(PySequence_Tuple(needs));
  for (PyObject* flag : items_of(flags)) needed.push_back(flag == Py_True);
  require(needed.size() == node->edges.size(), "expected a flag for each edge");
  return tuple_of_gradients(node->apply(grads, needed.data()));
}

// The next three build a custom Function's node, which nothing else has seen yet.
Node* unfinished(Node* node) {
  require(!node->op && !node->leaf && node->visited_by < 0, "only a custom Function's new node can be changed");
  return node;
}

void link_node(Node* node, PyObject* inputs) {
  unfinished(node)->edges.append(edges_from(inputs));
  note_origin(node);
}

void add_custom_result(Node* node, PyObject* result, bool differentiable, bool dirty) {
  Tensor* tensor = is_tensor(result) ? as_tensor(result) : nullptr;
  if (tensor && dirty && differentiable) require_recordable_write(tensor);
  const int index = unfinished(node)->add_result(tensor);
  if (!tensor || !differentiable) return;
  if (dirty) return rewrite_history(tensor, node, index);
  set_history(tensor, node, index);
  if (tensor->base) tensor->origin = ViewOrigin::kCustomFunction;
}

void save_for_backward(Node* node, PyObject* values) {
  const Ref items = own(PySequence_Tuple(values));
  for (PyObject* value : items_of(items)) {
    unfinished(node)->saved.push_back({});
    node->save(node->saved.size() - 1, value);
  }
}

void forget_history(Tensor* tensor) {
  require(!tensor->base, "a view cannot be detached in place; use detach()");
  tensor->wants_grad = tensor->retains_grad = false;
  set_history(tensor, nullptr, 0);
  tensor->tangents = nullptr;
  if (tensor->inner) tensor->inner = tensor_from(ops::detach, TensorRef(tensor->inner));
}

Ref swap_saved_tensor_hooks(PyObject* pair) {
  require<ErrorKind::Type>(pair == Py_None || (PyTuple_Check(pair) && Py_SIZE(pair) == 2),
                           "expected a pack and an unpack hook");
  return Ref::adopt(std::exchange(thread_state.saved_tensor_hooks, pair == Py_None ? nullptr : Py_NewRef(pair)));
}

}  // namespace

void bind_autograd(PyObject* module) {
  const auto construct_node = [](PyTypeObject* type, PyObject*, PyObject*) {
    return guarded([&] { return new_node(type, false); });
  };
  const auto result_info = [](Node* node) {
    return tuple_of(node->results.size(), [&](int i) {
      const ResultInfo info = node->results[i];
      return info.dtype ? pack(tuple_of_ints(info.sizes), info.dtype, info.device) : none();
    });
  };
  node_type = add_type(
      module,
      {
          .name = "rushlight.autograd.graph.Node",
          .doc = "One step of a backward pass.",
          .size = sizeof(Node),
          .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
          .dict_offset = offsetof(Node, dict),
          .weak_references_offset = offsetof(Node, weak_references),
          .slots = {slot(Py_tp_new, construct_node), slot(Py_tp_dealloc, destroy_node),
                    slot(Py_tp_traverse, traverse_node), slot(Py_tp_clear, clear_node)},
          .methods = {method("_sequence_nr",
                             [](Node* node) { return own(PyLong_FromUnsignedLongLong(node->sequence)); }),
                      method("_apply", [](Node* node, PyObject* grads,
                                          PyObject* needs) { return apply_node(node, grads, needs); }),
                      method("_link", [](Node* node, PyObject* inputs) { link_node(node, inputs); }),
                      method("_add_result", [](Node* node, PyObject* result, bool differentiable,
                                               bool dirty) { add_custom_result(node, result, differentiable, dirty); }),
                      method("_save", [](Node* node, PyObject* values) { save_for_backward(node, values); }),
                      method("_unpack",
                             [](Node* node, int64_t i) {
                               require<ErrorKind::Index>(i >= 0 && i < node->saved.size(),
                                                         "the node has no saved value ", i);
                               return node->unpack(i);
                             })},
          .properties =
              {property(
                   "next_functions",
                   [](Node* node) {
                     return tuple_of(node->edges.size(), [&](int i) { return edge_object(node->edges[i]); });
                   },
                   "For each input, the (node, index) that its gradient goes to."),
               property("_results", result_info), property("_operator", [](Node* node) { return node->op; }),
               property("_leaf", [](Node* node) { return node->leaf; }),
               settable(
                   "_hooks", [](Node* node) { return node->hooks; },
                   [](Node* node, PyObject* hooks) { node->hooks = share(hooks == Py_None ? nullptr : hooks); })},
      });
  accumulator_type = reinterpret_cast<PyTypeObject*>(new_node_type("AccumulateGrad").release());
  add_object(module, "AccumulateGrad", reinterpret_cast<PyObject*>(accumulator_type));
  add_functions(
      module,
      {
          function("run_backward",
                   [](PyObject* outputs, PyObject* grads, PyObject* inputs, bool retain, bool create, bool accumulate) {
                     return backward(outputs, grads, inputs, retain, create, accumulate);
                   }),
          function("gradient_edge", [](Tensor* tensor) { return edge_object(gradient_edge(tensor)); }),
          function("will_reach", [](Node* node) { return will_reach(node); }),
          function("pass_fills_every_leaf", [] { return pass_fills_every_leaf(); }),
          function("forget_history", [](Tensor* tensor) { forget_history(tensor); }),
          function("set_retains_grad", [](Tensor* tensor) { tensor->retains_grad = true; }),
          function(
              "is_grad_enabled", [] { return thread_state.grad_enabled; }, "Whether autograd records on this thread."),
          function("swap_grad_enabled", [](bool enabled) { return std::exchange(thread_state.grad_enabled, enabled); }),
          function(
              "is_inference_mode_enabled", [] { return thread_state.inference; },
              "Whether this thread is in inference mode."),
          function("swap_inference_mode", [](bool enabled) { return std::exchange(thread_state.inference, enabled); }),
          function("swap_detect_anomaly", [](bool enabled) { return std::exchange(detect_anomaly, enabled); }),
          function("swap_saved_tensor_hooks", [](PyObject* pair) { return swap_saved_tensor_hooks(pair); }),
          function("current_backward_pass", [] { return thread_state.backward_pass; }),
      });
}

}  // namespace rushlight
