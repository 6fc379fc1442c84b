#include "autograd/node.h"

#include <structmember.h>

#include <algorithm>
#include <vector>

#include "autograd/history.h"
#include "core/freeing.h"
#include "core/journal.h"
#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"

namespace rushlight {
namespace {

FreeList<Node, true> spare_nodes;
uint64_t nodes_made = 0;

// The tensor itself, or those that a layout keeps in its payload, or a wrapper in its attributes.
[[gnu::cold]] std::vector<PyObject*> parts_with_bytes(Tensor* whole) {
  constexpr size_t kMostVisits = 1000;
  std::vector<PyObject*> waiting, parts;
  std::unordered_set<PyObject*> seen;
  const auto add = [&](PyObject* item) {
    if (item && seen.size() < kMostVisits && seen.insert(item).second) waiting.push_back(item);
  };
  add(whole);
  for (size_t at = 0; at < waiting.size(); ++at) {
    PyObject *item = waiting[at], *entry;
    if (PyTuple_Check(item) || PyList_Check(item)) {
      for (Py_ssize_t i = 0; i < Py_SIZE(item); ++i) add(PySequence_Fast_ITEMS(item)[i]);
    } else if (PyDict_Check(item)) {
      for (Py_ssize_t position = 0; PyDict_Next(item, &position, nullptr, &entry);) add(entry);
    } else if (is_tensor(item)) {
      const Tensor* tensor = as_tensor(item);
      while (tensor->inner) tensor = tensor->inner;
      if (tensor->storage->size || !tensor->numel) {
        parts.push_back(item);
        continue;
      }
      add(tensor->storage->payload), add(tensor->dict);
      for (PyTypeObject* type = Py_TYPE(tensor); type != tensor_type; type = type->tp_base)
        for (PyMemberDef* slot = type->tp_members; slot && slot->name; ++slot)
          if (slot->type == T_OBJECT_EX)
            add(*reinterpret_cast<PyObject* const*>(reinterpret_cast<const char*>(tensor) + slot->offset));
    }
  }
  return parts;
}

TensorRef zeros_for(const ResultInfo& result) {
  TensorRef zeros = empty(result.sizes, result.dtype, result.device);
  fill_elements(zeros, Py_False);
  return zeros;
}

// Whether a gradient is laid out as its leaf, which optimizers rely on for speed.
bool suits(const Tensor* grad, const Tensor* leaf) {
  if (leaf->contiguous || !is_dense(*leaf)) return grad->contiguous;
  return grad->strides == leaf->strides;
}

void accumulate(Tensor* leaf, TensorRef grad) {
  if (!grad || !leaf->wants_grad) return;
  require(grad->sizes == leaf->sizes, "a gradient of shape ", grad->sizes,
          " does not fit its leaf, which now has shape ", leaf->sizes);
  const Scoped lock(thread_state.keeps_gil, true);
  const bool recording = thread_state.grad_enabled;
  if (const TensorRef total = leaf->grad) {
    if (!total->is_strided() && grad->is_strided())
      leaf->grad = tensor_from(ops::add, grad, total);
    else if (recording)
      leaf->grad = tensor_from(ops::add, total, grad);
    else
      ops::add_(total, grad);
  } else if (!recording && is_sole_owner(grad) && suits(grad, leaf) && grad->dtype == leaf->dtype) {
    leaf->grad = grad->base ? twin_of(grad) : std::move(grad);
  } else if (grad->layers() & (kLayouts | kObservers)) {
    leaf->grad = tensor_from(ops::clone, grad);
  } else {
    MemoryFormat* format = is_dense(*leaf) ? preserve_format : contiguous_format;
    leaf->grad = tensor_from(ops::copy_, empty_like(leaf, leaf->dtype, leaf->device(), format), grad);
  }
}

TensorRef as_gradient(PyObject* value) {
  if (value == Py_None) return nullptr;
  require<ErrorKind::Type>(is_tensor(value), "a gradient must be a tensor or None, got ", Py_TYPE(value)->tp_name);
  return share(as_tensor(value));
}

// The edges of an operator's `input`th differentiable parameter. Only the last can be a list, with several.
std::pair<int, int> edges_of(const Node* node, int input) {
  return {input, input + 1 == std::ssize(node->op->inputs) ? node->edges.size() : input + 1};
}

void run_derivative(Node* node, const Derivative& derivative, std::span<TensorRef> grads, const bool* needed,
                    Gradients& out) {
  const auto wanted = [&](int input) {
    const auto [begin, end] = edges_of(node, input);
    return std::any_of(needed + begin, needed + end, std::identity());
  };
  if (std::ranges::none_of(derivative.targets, wanted)) return;

  const auto gradient = [&](int i) -> Ref {
    if (!grads[i]) grads[i] = zeros_for(node->results[i]);
    return grads[i];
  };
  SmallVector<Ref, 8> args;
  for (const auto [kind, index] : derivative.sources) {
    switch (kind) {
      case Derivative::Source::kGrad:
        args.push_back(index < std::ssize(grads) && node->results[index].dtype ? gradient(index) : none());
        break;
      case Derivative::Source::kAllGrads: args.push_back(tuple_of(grads.size(), gradient)); break;
      case Derivative::Source::kCapture: args.push_back(node->unpack(index)); break;
      case Derivative::Source::kNeeds:
        args.push_back(
            tuple_of(derivative.targets.size(), [&](int i) { return share(py_bool(wanted(derivative.targets[i]))); }));
    }
  }
  Ref answer = vectorcall(derivative.function, reinterpret_cast<PyObject**>(args.data()), args.size());
  if (derivative.joint) {
    answer = own(PySequence_Tuple(answer));
    require(Py_SIZE(answer.get()) == std::ssize(derivative.targets), "a joint derivative must return ",
            derivative.targets.size(), " gradients");
  }
  for (size_t i = 0; i < derivative.targets.size(); ++i) {
    const int input = derivative.targets[i];
    PyObject* part = derivative.joint ? items_of(answer)[i] : answer.get();
    const auto [begin, end] = edges_of(node, input);
    if (!wanted(input) || part == Py_None) continue;
    if (node->op->parameters[node->op->inputs[input]].kind == Parameter::kTensors)
      std::ranges::move(gradients_from(part, end - begin), out.begin() + begin);
    else
      out[begin] = as_gradient(part);
  }
}

}  // namespace

NodeRef new_node(PyTypeObject* type, bool built_in) {
  NodeRef node = built_in ? spare_nodes.make(type) : construct<Node>(type->tp_alloc(type, 0));
  node->sequence = ++nodes_made;
  return node;
}

Ref new_node_type(const char* name) {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy_node)}, {}};
  PyType_Spec spec{"rushlight.Node", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  Ref type = own(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(node_type)));
  for (const char* field : {"__name__", "__qualname__"})
    check_status(PyObject_SetAttrString(type, field, own(PyUnicode_FromString(name))));
  return type;
}

int Node::add_result(const Tensor* result) {
  journal::write(journal::kResult, journal::identity(this), journal::Described{const_cast<Tensor*>(result)},
                 Py_TYPE(this));
  results.push_back(result ? ResultInfo{result->sizes, result->dtype, result->device()}
                           : ResultInfo{{}, nullptr, nullptr});
  fused |= result && result->storage->producer;
  return results.size() - 1;
}

void Node::save(int slot, PyObject* value) {
  Saved entry;
  if (!is_tensor(value)) {
    entry.value = share(value);
  } else {
    Tensor* tensor = as_tensor(value);
    require(!tensor->inference, "an inference tensor cannot be saved for backward; clone it outside inference mode");
    entry.is_result = tensor->grad_fn == this;
    entry.index = tensor->output_index;
    entry.version = tensor->version.get();
    if (const Ref hook_pair = share(thread_state.saved_tensor_hooks)) {
      if (!entry.is_result) {
        Edge history = gradient_edge(tensor);
        entry.source = std::move(history.node);
        entry.index = history.index;
      }
      const Scoped no_grad(thread_state.grad_enabled, false);
      entry.value = pack(items_of(hook_pair)[1], call_python(items_of(hook_pair)[0], tensor));
      require(tensor->version.get() == entry.version, "a pack hook must not modify the tensor that it is given");
      entry.kind = Saved::kPacked;
    } else {
      entry.value = entry.is_result ? detached(tensor) : share(tensor);
      entry.kind = entry.is_result ? Saved::kResult : Saved::kInput;
      // A deferred result that only nodes hold is not stored, but worked out again in the backward pass.
      if (const Ref producer = tensor->storage->producer)
        check_status(PyList_Append(attribute(producer, "savers"), own(PyWeakref_NewRef(this, nullptr))));
    }
    if (journal::Journal* open = journal::current(); open && open->describes)
      open->write(journal::kSave, journal::identity(this), slot, journal::Described{tensor},
                  entry.kind == Saved::kPacked, journal::AllDescribed{parts_with_bytes(tensor)});
  }
  saved[slot] = std::move(entry);
}

Ref Node::unpack(int slot) {
  if (saved[slot].kind == Saved::kValue) return saved[slot].value ? saved[slot].value : none();
  const Saved entry = saved[slot];
  if (entry.kind == Saved::kList) return tuple_of(entry.count, [&](int i) { return unpack(entry.index + i); });
  require(entry.kind != Saved::kReleased,
          "trying to go backward through the graph a second time, or to read saved tensors after they were freed; pass "
          "retain_graph=True to the first backward pass");
  Ref value = entry.value;
  if (entry.kind == Saved::kPacked) {
    value = call_python(items_of(entry.value)[0], items_of(entry.value)[1]);
    require<ErrorKind::Type>(is_tensor(value), "an unpack hook must return a tensor, got ",
                             Py_TYPE(value.get())->tp_name);
  } else {
    const Tensor* tensor = as_tensor(value);
    require(tensor->version.get() == entry.version, "a tensor of shape ", tensor->sizes, " that ",
            Py_TYPE(this)->tp_name,
            " needs for its gradient has been modified by an inplace operation: it is at version ",
            tensor->version.get(), ", but was saved at version ", entry.version);
    if (entry.kind == Saved::kInput || (op && !thread_state.grad_enabled)) return value;
  }
  Node* history = entry.is_result ? this : entry.source.get();
  if (history && history->leaf && history->leaf == value) return value;
  TensorRef restored = detached(as_tensor(value));
  restored->grad_fn = share(history);
  restored->output_index = history ? entry.index : 0;
  return restored;
}

void Node::release_saved() {
  journal::write_to_all(journal::kRelease, this);
  for (int slot = 0; slot < saved.size(); ++slot) {
    if (saved[slot].kind == Saved::kValue || saved[slot].kind == Saved::kList) continue;
    const Saved freed = std::exchange(saved[slot], Saved{.kind = Saved::kReleased});
  }
}

Gradients Node::apply(std::span<TensorRef> grads, const bool* needed) {
  if (leaf) {
    accumulate(leaf, std::move(grads[0]));
    journal::write(journal::kGradient, journal::Described{leaf}, journal::Described{leaf->grad});
    return {};
  }
  if (!op) {
    const Ref needs = tuple_of(edges.size(), [&](int i) { return share(py_bool(needed[i])); });
    return gradients_from(call_method(this, "_run_backward", tuple_of_gradients(grads), needs), Py_SIZE(needs.get()));
  }
  Gradients out(edges.size());
  if (std::ranges::any_of(grads, [](const TensorRef& grad) { return grad.get(); }))
    for (const Derivative& derivative : op->derivatives) run_derivative(this, derivative, grads, needed, out);
  return out;
}

bool is_sole_owner(const Tensor* tensor) {
  const Storage* storage = tensor->storage;
  const bool base_is_ours = tensor->base && Py_REFCNT(tensor->base.object()) == 1 && tensor->base->storage == storage;
  return Py_REFCNT(const_cast<Tensor*>(tensor)) == 1 &&
         Py_REFCNT(tensor->storage.object()) == 1 + base_is_ours + storage->is_watched() &&
         Py_IS_TYPE(const_cast<Tensor*>(tensor), tensor_type) && !storage->lender && !tensor->requires_grad() &&
         !(tensor->layers() & (kResolve | kTransforms)) && !tensor->inference && !tensor->weak_references &&
         tensor->numel * tensor->dtype->item_size == storage->size && is_dense(*tensor);
}

Ref tuple_of_gradients(std::span<const TensorRef> grads) {
  return tuple_of(grads.size(), [&](int i) { return grads[i] ? Ref(grads[i]) : none(); });
}

Gradients gradients_from(PyObject* sequence, size_t count) {
  const Ref tuple = own(PySequence_Tuple(sequence));
  require(items_of(tuple).size() == count, "expected ", count, " gradients, got ", items_of(tuple).size());
  Gradients grads;
  for (PyObject* item : items_of(tuple)) grads.push_back(as_gradient(item));
  return grads;
}

namespace {
void forget_accumulator(Node* node) {
  if (node->leaf && node->leaf->accumulator == node) node->leaf->accumulator = nullptr;
}
}  // namespace

void destroy_node(PyObject* object) {
  Node* node = static_cast<Node*>(object);
  PyObject_GC_UnTrack(object);
  forget_accumulator(node);  // now, since the rest may have to wait
  free_link(object, [](PyObject* object) {
    Node* node = static_cast<Node*>(object);
    if (node->weak_references) PyObject_ClearWeakRefs(object);
    journal::write_to_all(journal::kFree, node);
    spare_nodes.destroy(node, Py_TYPE(object)->tp_dealloc == destroy_node);
  });
}

int traverse_node(PyObject* object, visitproc visit, void* arg) {
  Node* node = static_cast<Node*>(object);
  for (const Edge& edge : node->edges) Py_VISIT(edge.node.object());
  for (const Saved& entry : node->saved) {
    Py_VISIT(entry.value.object());
    Py_VISIT(entry.source.object());
  }
  for (PyObject* held : {node->leaf.object(), node->hooks.object(), node->dict.object()}) Py_VISIT(held);
  Py_VISIT(Py_TYPE(object));
  return 0;
}

int clear_node(PyObject* object) {
  Node* node = static_cast<Node*>(object);
  forget_accumulator(node);
  node->release_saved();
  for (Saved& entry : node->saved) entry.value = nullptr;
  for (Edge& edge : node->edges) edge.node = nullptr;
  node->leaf = nullptr;
  node->hooks = nullptr;
  node->dict = nullptr;
  return 0;
}

}  // namespace rushlight
