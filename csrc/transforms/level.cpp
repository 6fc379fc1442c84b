#include "transforms/level.h"

#include <algorithm>

#include "autograd/node.h"
#include "dispatch/dispatch.h"

namespace rushlight {
namespace {

template <class Visitor>
void for_each_dual(const Tensor* tensor, const Visitor& visit) {
  for (PyObject* link = tensor->tangents; link && link != Py_None; link = items_of(link)[2])
    visit(static_cast<Level*>(items_of(link)[0]), items_of(link)[1]);
}

Level* later(Level* level, Level* other) { return !level || level->order < other->order ? other : level; }

// A view that has no tangent of its own takes a part of its base's.
Level* top_forward_level(const Tensor* tensor, Level* top) {
  for (const Tensor* holder : {tensor, static_cast<const Tensor*>(tensor->base)})
    if (holder)
      for_each_dual(holder, [&](Level* level, PyObject*) { top = level->is_active() ? later(top, level) : top; });
  return top;
}

// Lets a tensor that has outlived its forward levels take the quick way again.
void drop_closed_duals(Tensor* tensor) {
  bool needed = false;
  for_each_dual(tensor, [&](Level* level, PyObject*) { needed |= level->open; });
  if (needed) return;
  if (!tensor->level) tensor->own_layers &= ~kTransforms;
  tensor->tangents = nullptr;
}

void take_history(Tensor* to, const Tensor* from) {
  to->grad_fn = from->grad_fn;
  to->output_index = from->output_index;
  to->history_version = from->history_version;
}

void push_level(Level* level, Tensor* tensor) {
  check_status(PyList_Append(level->raised, own(PyWeakref_NewRef(tensor, nullptr))));
  TensorRef inner = alias_of(tensor);
  inner->share_levels(tensor);
  take_history(inner, tensor);
  inner->origin = tensor->origin;
  if (tensor->base) inner->base = tensor->base->inner;
  tensor->inner = std::move(inner);
  tensor->level = share(level);
  tensor->own_layers |= kTransforms;
  tensor->history_version = -1;
  tensor->grad_fn = nullptr;
}

// A view that is older than the raising of its base follows it when next used.
void follow_base(Tensor* view) {
  Level* level = view->base ? view->base->level.get() : nullptr;
  if (!level || level->kind != Level::kReverse || !level->open || later(view->level, level) == view->level) return;
  push_level(level, view);
  // The view may have rebuilt its history from its base's new one meanwhile.
  view->inner->history_version = -1;
  view->inner->grad_fn = nullptr;
  follow_base(view->inner);
}

}  // namespace

bool Level::is_active() const { return open && std::ranges::find(suspended_levels, this) == suspended_levels.end(); }

void resume(const Level* level) {
  const auto found = std::ranges::find(suspended_levels, level);
  if (found != suspended_levels.end()) suspended_levels.erase(found);
}

void rewrap(Tensor* wrapper, Tensor* inner) {
  Level* level = wrapper->level;
  const bool batch = level->kind == Level::kBatch;
  require<ErrorKind::NotImplemented>(inner->is_strided(), "function transforms take strided tensors, got the layout ",
                                     inner->layout);
  require(!batch || (inner->ndim() && inner->sizes[0] == level->size), "expected a batch of ", level->size,
          ", got shape ", inner->sizes);
  if (batch && (!level->hollow || level->hollow->device != inner->device())) {
    level->hollow = new_storage(0, meta_device);
    level->hollow->device = inner->device();
    level->hollow->shrunk = true;  // so that every kernel refuses it
    level->hollow->pins = 1;
  }
  wrapper->show_data_of(inner);
  if (batch) {
    wrapper->storage = level->hollow;
    wrapper->sizes.erase(0);
    wrapper->strides.erase(0);
    wrapper->measure();
  }
  wrapper->inner = share(inner);
}

TensorRef wrap(Level* level, Tensor* inner) {
  TensorRef wrapper = alias_of(inner);
  wrapper->level = share(level);
  wrapper->own_layers = kTransforms;
  wrapper->inference &= level->kind == Level::kBatch;
  rewrap(wrapper, inner);
  return wrapper;
}

void raise_to(Level* level, Tensor* tensor) {
  Tensor* root = tensor->base ? tensor->base.get() : tensor;
  require(!root->wants_grad, "a leaf Variable that requires grad, or a view of one, is being written to in place");
  if (root->level != level) push_level(level, root);
  follow_base(tensor);
}

void close(Level* level) {
  level->open = false;
  const Ref raised = own(PyList_AsTuple(level->raised));
  for (PyObject* reference : items_of(raised)) {
    const Ref object = share(PyWeakref_GET_OBJECT(reference));
    if (!is_tensor(object) || as_tensor(object)->level != level) continue;
    const TensorRef inner = as_tensor(object)->inner;
    take_history(as_tensor(object), inner);
    as_tensor(object)->share_levels(inner);
  }
}

Tensor* live_part(Tensor* tensor) {
  for (; tensor->level && !tensor->level->open; tensor = tensor->inner)
    require(tensor->level->kind != Level::kBatch,
            "a batched tensor has escaped from its vmap, where alone it has a meaning; return it from the function");
  return tensor;
}

Level* top_level(Tensor* tensor, Level* level) {
  if (!(tensor->layers() & kTransforms)) return level;
  follow_base(tensor);
  drop_closed_duals(tensor);
  if (tensor->base) drop_closed_duals(tensor->base);
  return top_forward_level(tensor, tensor->level ? later(level, tensor->level) : level);
}

PyObject* find_dual(const Tensor* tensor, const Level* level) {
  for (PyObject* link = tensor->tangents; link && link != Py_None; link = items_of(link)[2])
    if (items_of(link)[0] == level) return items_of(link)[1];
  return nullptr;
}

void set_dual(Tensor* tensor, Level* level, PyObject* dual) {
  Ref rest = none();
  for_each_dual(tensor, [&](Level* other, PyObject* kept) {
    if (other->open && other != level) rest = pack(other, kept, rest);
  });
  tensor->own_layers |= kTransforms;
  tensor->tangents = pack(level, dual, rest);
  // A backward pass inside the level must find the tangent on what the node saved in place of this result.
  if (const NodeRef node = tensor->grad_fn)
    for (int slot = 0; slot < node->saved.size(); ++slot)
      if (const Saved saved = node->saved[slot]; saved.kind == Saved::kResult && saved.index == tensor->output_index)
        if (saved.value && !as_tensor(saved.value)->grad_fn) set_dual(as_tensor(saved.value), level, dual);
}

bool is_batched(const Tensor* tensor) {
  for (; tensor->level; tensor = tensor->inner)
    if (tensor->level->kind == Level::kBatch) return true;
  return false;
}

bool is_differentiated(const Tensor* tensor) {
  for (; tensor; tensor = tensor->inner) {
    if (tensor->requires_grad() && thread_state.grad_enabled && (!tensor->level || tensor->level->open)) return true;
    if (!(thread_state.layers_off & kTransforms) && top_forward_level(tensor, nullptr)) return true;
  }
  return false;
}

}  // namespace rushlight
