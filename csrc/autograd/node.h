// A node of the backward graph, and the tensors that it saves.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

// Where a gradient goes: to a node, as the gradient of its `index`th result. A null node wants none.
struct Edge {
  Owned<Node> node;
  int index = 0;
};

// What the gradient of one result must look like.
struct ResultInfo {
  Dims sizes;
  DType* dtype;  // null for a result that is not a tensor
  Device* device;
};

struct Saved {
  enum Kind : uint8_t {
    kValue,     // not a tensor
    kInput,     // the tensor itself
    kResult,    // an alias without history, since the result owns the node
    kPacked,    // an (unpack hook, packed object) pair
    kList,      // `count` further entries from `index` on
    kReleased,  // by a backward pass
  };

  Ref value;
  Owned<Node> source;  // of a packed input: its history
  int64_t version = 0;
  int index = 0;  // among the results of this node, or of `source`
  int count = 0;
  Kind kind = kValue;
  bool is_result = false;
};

using Gradients = SmallVector<TensorRef, 4>;

// A node is an operator's (`op`), a leaf's accumulator (`leaf`), or else a Python subclass with `_run_backward`.
struct Node : PyObject {
  int add_result(const Tensor* result);

  // Keeps `value` in `saved[slot]`. A tensor whose `grad_fn` is this node counts as a result.
  void save(int slot, PyObject* value);
  Ref unpack(int slot);
  void release_saved();

  // From the gradients of the results, those for the edges that are `needed`. Null stands for zeros.
  Gradients apply(std::span<TensorRef> grads, const bool* needed);

  Operator* op = nullptr;  // operators are never freed
  TensorRef leaf;
  SmallVector<Edge, 3> edges;
  SmallVector<ResultInfo, 1> results;
  SmallVector<Saved, 3> saved;
  uint64_t sequence = 0;  // a later node runs sooner
  bool fused = false;     // whether a result was deferred, so that passes through here are fused too
  Ref hooks;              // see rushlight/autograd/hooks.py

  // Scratch for the engine while it lays a pass out.
  int64_t visited_by = -1;
  int task = 0;

  Ref dict;
  PyObject* weak_references = nullptr;
};

using NodeRef = Owned<Node>;
inline PyTypeObject *node_type, *accumulator_type;

NodeRef new_node(PyTypeObject* type, bool built_in = true);

// A new subclass of `Node`, since people tell nodes apart by the names of their types.
Ref new_node_type(const char* name);

// Whether nothing else can see this tensor's elements, so that they may be overwritten or given away.
bool is_sole_owner(const Tensor* tensor);

Ref tuple_of_gradients(std::span<const TensorRef> grads);
Gradients gradients_from(PyObject* sequence, size_t count);

void destroy_node(PyObject* node);
int traverse_node(PyObject* node, visitproc visit, void* arg);
int clear_node(PyObject* node);

}  // namespace rushlight
