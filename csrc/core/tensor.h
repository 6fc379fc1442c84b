// A tensor: a geometry and a dtype over a shared storage. It is the Python object itself.
#pragma once

#include "core/geometry.h"
#include "core/storage.h"
#include "core/thread_state.h"

namespace rushlight {

struct Level;
struct Node;

// Counts the writes to a tensor. Views and `detach()` share the count, and `.data` starts its own.
class Version {
 public:
  Version() = default;
  Version(const Version&) = delete;
  ~Version() { leave(); }

  int64_t get() const { return counter_ ? counter_->writes : 0; }
  void bump() { ++counter()->writes; }
  void join(Version& other) {
    ++other.counter()->owners;
    leave();
    counter_ = other.counter_;
  }

 private:
  struct Counter {
    int64_t writes, owners;
  };
  Counter* counter();
  void leave() {
    if (counter_ && !--counter_->owners) PyMem_Free(counter_);
  }

  Counter* counter_ = nullptr;  // made when first needed
};

// Only an ordinary view can have its history rebuilt, so only it may be written to while autograd records.
enum class ViewOrigin : uint8_t { kOrdinary, kOneOfSeveral, kNoGrad, kInference, kCustomFunction };

struct Tensor : PyObject, Geometry {
  Device* device() const { return storage->device; }
  bool requires_grad() const { return wants_grad || grad_fn || (base && (base->wants_grad || base->grad_fn)); }
  bool has_bits() const { return conjugated || negated; }
  bool is_strided() const { return layout == strided_layout; }
  Layers layers() const {
    return own_layers | (requires_grad() ? Layers(kAutograd) : 0) | (has_bits() ? Layers(kResolve) : 0) |
           (is_strided() ? 0 : Layers(kLayouts)) | (base ? base->own_layers & kTransforms : 0);
  }

  // Whether the elements can be read straight from memory.
  bool is_plain() const {
    return device() == cpu_device && is_strided() && dtype->is_builtin() && !has_bits() && !(own_layers & kObservers) &&
           !level;
  }

  // Call after changing the geometry.
  void measure() {
    numel = checked_numel(sizes);
    contiguous = is_contiguous(*this);
  }

  // The first element. Never null, so that an empty tensor can be told from an absent one.
  const char* read() const { return element_zero(storage->read()); }
  char* write() const { return const_cast<char*>(element_zero(storage->write())); }

  // Takes another tensor's storage, geometry, dtype and bits, and keeps its own version and history.
  void show_data_of(const Tensor* other);

  // Takes another tensor's place in the function transforms.
  void share_levels(const Tensor* other);

  StorageRef storage;
  int64_t numel = 0;
  DType* dtype = nullptr;
  Layout* layout = strided_layout;
  Layers own_layers = 0;  // those that its class, or a transform, asks for
  bool contiguous = true, conjugated = false, negated = false, inference = false;
  Version version;

  // Autograd's part; see autograd/history.h.
  Owned<Tensor> base;  // the root of a view
  Owned<Node> grad_fn;
  Owned<Tensor> grad;
  Node* accumulator = nullptr;  // weak: the node owns its leaf
  Ref hooks;                    // a leaf's; any other tensor's are on its node
  int64_t history_version = 0;  // of a view: the version at which `grad_fn` was right
  int output_index = 0;
  ViewOrigin origin = ViewOrigin::kOrdinary;
  bool wants_grad = false, retains_grad = false;

  // The transforms' part; see transforms/level.h. A tensor has `level` and `inner`, or neither.
  Owned<Level> level;
  Owned<Tensor> inner;
  Ref tangents;

  Ref dict;
  PyObject* weak_references = nullptr;

 private:
  const char* element_zero(const char* start) const {
    alignas(64) static const char nothing[64] = {};
    if (storage->shrunk) [[unlikely]]
      check_fit();
    return numel && start ? start + offset * dtype->item_size : nothing;
  }
  void check_fit() const;
};

using TensorRef = Owned<Tensor>;
inline PyTypeObject* tensor_type;

inline bool is_tensor(PyObject* object) { return PyObject_TypeCheck(object, tensor_type); }
inline Tensor* as_tensor(PyObject* object) { return static_cast<Tensor*>(object); }

// Uninitialised tensors.
TensorRef empty(const Dims& sizes, DType* dtype, Device* device);
TensorRef empty_strided(const Dims& sizes, const Dims& strides, DType* dtype, Device* device);
TensorRef empty_like(const Tensor* model, DType* dtype, Device* device, MemoryFormat* format = preserve_format);

// A tensor over a storage, into which the geometry must fit.
TensorRef tensor_over(Storage* storage, const Geometry& geometry, DType* dtype);

// Another tensor over the same elements, with no history. An alias shares the version and a twin does not. A caller
// may narrow or reorder the geometry, and then calls `measure`.
TensorRef alias_of(Tensor* tensor, PyTypeObject* type = tensor_type);
TensorRef twin_of(const Tensor* tensor, PyTypeObject* type = tensor_type);

// Gives `tensor` a new geometry, growing its storage if need be. Nothing changes if that fails.
void resize(Tensor* tensor, const Dims& sizes, const Dims& strides);

// A shape as a `rushlight.Size`.
Ref size_object(Ints sizes);

void destroy_tensor(PyObject* tensor);
int traverse_tensor(PyObject* tensor, visitproc visit, void* arg);
int clear_tensor(PyObject* tensor);

}  // namespace rushlight
