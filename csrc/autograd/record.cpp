#include "autograd/record.h"

#include "autograd/history.h"
#include "core/journal.h"
#include "dispatch/dispatch.h"
#include "dispatch/writes.h"

namespace rushlight {
namespace {

Ref fact_about(PyObject* argument, Capture::Kind kind) {
  if (PyTuple_Check(argument))
    return tuple_of(Py_SIZE(argument), [&](int i) { return fact_about(items_of(argument)[i], kind); });
  if (!is_tensor(argument)) return none();
  const Tensor* tensor = as_tensor(argument);
  if (kind == Capture::kDType) return share(tensor->dtype);
  if (kind == Capture::kInterleaved) return share(py_bool(suggests_channels_last(*tensor)));
  if (kind == Capture::kShape) return tuple_of_ints(tensor->sizes);
  return pack(tuple_of_ints(tensor->sizes), tuple_of_ints(tensor->strides), py_int(tensor->offset));
}

// An argument that the call is about to overwrite is saved as a clone.
void save_argument(Node* node, int slot, PyObject* argument, const Call& call) {
  if (call.in_place && is_tensor(argument) && call.op->family != Family::kView &&
      (argument == call.destination || shares_memory(as_tensor(argument), as_tensor(call.destination))))
    return node->save(slot, ops::clone(argument));
  node->save(slot, argument);
}

void save_list(Node* node, int slot, PyObject* list, const Call& call) {
  const int first = node->saved.size(), count = Py_SIZE(list);
  node->saved.resize(first + count);
  node->saved[slot] = {.index = first, .count = count, .kind = Saved::kList};
  for (int i = 0; i < count; ++i) save_argument(node, first + i, items_of(list)[i], call);
}

PyTypeObject* node_type_of(Operator* op) {
  if (!op->node_type) op->node_type = new_node_type(PyUnicode_AsUTF8(attribute(op->declaration, "node_name")));
  return reinterpret_cast<PyTypeObject*>(op->node_type.get());
}

bool has_input_requiring_grad(const Call& call) {
  for (int input : call.op->inputs) {
    PyObject* argument = call.args[input];
    for (PyObject* item : results_in(argument))
      if (is_tensor(item) && as_tensor(item)->requires_grad()) return true;
  }
  return false;
}

[[gnu::cold]] void journal_node(Node* node) {
  Dims targets;
  for (const Edge& edge : node->edges) {
    Node* next = edge.node;
    targets.push_back(journal::identity(next));
    if (next && next->leaf)
      journal::write(journal::kResult, targets.back(), journal::Described{next->leaf}, Py_TYPE(next));
  }
  journal::write(journal::kNode, journal::identity(node), Py_TYPE(node), node->op, node->sequence, Ints(targets));
}

}  // namespace

void note_origin(Node* node) {
  static Supplied note("note_origin");
  if (journal::first) journal_node(node);
  if (detect_anomaly) note(node);
}

Recording::Recording(Call& call) : node(new_node(node_type_of(call.op))) {
  const Operator& op = *(node->op = call.op);
  uint32_t linked = 0;
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    for (PyObject* item : results_in(call.args[op.inputs[input]]))
      if (node->edges.push_back(is_tensor(item) ? gradient_edge(as_tensor(item)) : Edge()).node) linked |= 1u << input;
  }
  for (size_t i = 0; i < op.derivatives.size(); ++i)
    for (int target : op.derivatives[i].targets) active |= (linked >> target & 1) << i;

  note_origin(node);
  node->saved.resize(op.captures.size());
  for (int slot = 0; slot < std::ssize(op.captures); ++slot) {
    const auto [kind, index, users] = op.captures[slot];
    if (!(users & active) || kind == Capture::kResult) continue;
    PyObject* argument = call.args[index];
    if (kind != Capture::kArgument)
      node->saved[slot].value = fact_about(argument, kind);
    else if (op.parameters[index].kind == Parameter::kTensors && argument != Py_None)
      save_list(node, slot, argument, call);
    else
      save_argument(node, slot, argument, call);
  }
}

void Recording::finish(Call& call, Ref& result) {
  const Operator& op = *call.op;
  PyObject*& whole = reinterpret_cast<PyObject*&>(result);
  const std::span<PyObject*> results = results_in(whole);
  const bool rewrites_data = call.in_place && op.family != Family::kView;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_tensor(results[i])) {
      node->add_result(nullptr);
      continue;
    }
    // A rule may hand back a tensor that others hold, whose history is not ours to replace.
    if (!call.in_place && Py_REFCNT(results[i]) > 1 && op.family != Family::kView)
      Py_SETREF(results[i], detached(as_tensor(results[i])).release());
    if (i && !(op.differentiable_results >> std::min<size_t>(i, 63))) continue;  // hooks see no gradient for these
    Tensor* tensor = as_tensor(results[i]);
    node->add_result(tensor);
    if (!tensor->dtype->is_inexact() || !(op.differentiable_results >> std::min<size_t>(i, 63) & 1)) continue;
    rewrites_data ? rewrite_history(tensor, node, i) : set_history(tensor, node, i);
  }
  for (int slot = 0; slot < std::ssize(op.captures); ++slot) {
    const auto [kind, index, users] = op.captures[slot];
    if (!(users & active) || kind != Capture::kResult) continue;
    require(index < std::ssize(results), "the rule returned fewer results than were declared");
    if (rewrites_data && as_tensor(whole)->grad_fn != node) {
      // A view that was written to has its base's history now, which leads back here.
      const TensorRef own_result = detached(as_tensor(whole));
      set_history(own_result, node, 0);
      node->save(slot, own_result);
    } else {
      node->save(slot, results[index]);
    }
  }
}

Ref autograd_layer(Call& call, Layers remaining) {
  const Operator& op = *call.op;
  if (op.derivatives.empty() && op.decomposition) return run_composite(call, decomposition_rule);
  const bool records = has_input_requiring_grad(call);
  if (call.in_place) {
    // Without a derivative for the old values, the node still stops the gradient from reaching them.
    if (!records && !call.tensor(0)->requires_grad()) return dispatch(call, remaining);
    require_recordable_write(call.tensor(0));
  } else if (call.destination) {
    for (PyObject* out : results_in(call.destination))
      if (records || as_tensor(out)->requires_grad()) fail_recorded_out();
    return dispatch(call, remaining);
  } else if (!records) {
    return dispatch(call, remaining);
  }
  Recording recording(call);
  Ref result = dispatch(call, remaining);
  recording.finish(call, result);
  return result;
}

}  // namespace rushlight
