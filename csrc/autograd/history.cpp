#include "autograd/history.h"

#include "autograd/record.h"
#include "dispatch/boundary.h"

namespace rushlight {
namespace {

// Records one of the two operators in `operators/view_history.py` without running it.
NodeRef record_window(Supplied& function, Tensor* view, PyObject* shown) {
  Tensor* base = view->base;
  require(view->storage == base->storage,
          "this view's base has been given other data, so its history cannot be rebuilt");
  Call call(first_operator(function.get()), thread_state);
  call.args[0] = base;
  call.args[1] = shown;
  call.args[2] = py_bool(view->conjugated != base->conjugated);
  call.args[3] = py_bool(view->negated != base->negated);
  return Recording(call).node;
}

void require_ordinary(const Tensor* view, const char* what_happened) {
  static const char* const origins[] = {"", "is one of several returned by one call", "was made under no_grad",
                                        "was made in inference mode", "was returned by a custom Function"};
  require(view->origin == ViewOrigin::kOrdinary, "a view that ", origins[static_cast<int>(view->origin)], what_happened,
          ", which autograd cannot follow; clone it, or use an operation that is not in place");
}

}  // namespace

Node* current_grad_fn(Tensor* tensor) {
  if (tensor->base && tensor->history_version != tensor->version.get()) [[unlikely]] {
    if (tensor->base->requires_grad()) {
      static Supplied read_window("read_window");
      require_ordinary(tensor, " has been modified in place, or its base has");
      const NodeRef node = record_window(read_window, tensor, tensor);
      set_history(tensor, node, node->add_result(tensor));
    }
  }
  return tensor->grad_fn;
}

Edge gradient_edge(Tensor* tensor) {
  if (Node* node = current_grad_fn(tensor)) return {share(node), tensor->output_index};
  if (!tensor->wants_grad) return {};
  const Node* known = tensor->accumulator;
  // One made before the leaf's data was replaced expects the wrong gradient.
  if (known && known->results[0].dtype == tensor->dtype && known->results[0].sizes == tensor->sizes &&
      known->results[0].device == tensor->device())
    return {share(tensor->accumulator)};
  NodeRef accumulator = new_node(accumulator_type);
  accumulator->sequence = UINT64_MAX;
  accumulator->leaf = share(tensor);
  accumulator->add_result(tensor);
  tensor->accumulator = accumulator;
  return {std::move(accumulator)};
}

void set_history(Tensor* tensor, Node* node, int index) {
  static Supplied retain_gradient("retain_gradient");
  tensor->output_index = index;
  tensor->history_version = tensor->version.get();
  tensor->grad_fn = share(node);
  if (tensor->retains_grad) retain_gradient(tensor);
}

void require_recordable_write(Tensor* tensor) {
  if (const Tensor* base = tensor->base) {
    require_ordinary(tensor, " is being modified in place");
    // The leaf is the base, or a view of it that was then told to require a gradient.
    require(base->grad_fn || !tensor->requires_grad(),
            "a view of a leaf Variable that requires grad is being used in an in-place operation");
  }
  require(tensor->grad_fn || !tensor->wants_grad,
          "a leaf Variable that requires grad is being used in an in-place operation");
}

void rewrite_history(Tensor* tensor, Node* node, int index) {
  if (!tensor->base || tensor->storage != tensor->base->storage) return set_history(tensor, node, index);
  static Supplied write_window("write_window");
  const TensorRef written = twin_of(tensor);
  set_history(written, node, index);
  const NodeRef joined = record_window(write_window, tensor, written);
  set_history(tensor->base, joined, joined->add_result(tensor->base));
  tensor->history_version = -1;
  current_grad_fn(tensor);
}

}  // namespace rushlight
