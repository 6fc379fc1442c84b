#include "core/tensor.h"

#include <algorithm>

#include "core/freeing.h"

namespace rushlight {
namespace {

FreeList<Tensor, true> spare_tensors;

TensorRef blank_tensor(PyTypeObject* type = tensor_type) {
  return type == tensor_type ? spare_tensors.make(type) : construct<Tensor>(type->tp_alloc(type, 0));
}

TensorRef fresh_tensor(StorageRef storage, DType* dtype) {
  TensorRef tensor = blank_tensor();
  tensor->storage = std::move(storage);
  tensor->dtype = dtype;
  tensor->inference = thread_state.inference;
  return tensor;
}

void require_fit(const Geometry& geometry, const DType* dtype, const Storage* storage) {
  const int64_t bytes = bytes_needed(geometry, dtype->item_size);
  require(bytes <= storage->size, "sizes ", geometry.sizes, " with strides ", geometry.strides, " and offset ",
          geometry.offset, " need ", bytes, " bytes, but the storage has ", storage->size);
}

void finish_off(Tensor* tensor) {
  if (tensor->weak_references) PyObject_ClearWeakRefs(tensor);
  spare_tensors.destroy(tensor, Py_IS_TYPE(tensor, tensor_type));
}

}  // namespace

Version::Counter* Version::counter() {
  if (counter_) return counter_;
  void* memory = PyMem_Malloc(sizeof(Counter));
  if (!memory) throw std::bad_alloc();
  return counter_ = new (memory) Counter{0, 1};
}

void Tensor::check_fit() const {
  require<ErrorKind::NotImplemented>(is_strided(), "expected a strided tensor, got the layout ", layout);
  require_fit(*this, dtype, storage);
}

void Tensor::show_data_of(const Tensor* other) {
  static_cast<Geometry&>(*this) = *other;
  numel = other->numel;
  dtype = other->dtype;
  layout = other->layout;
  contiguous = other->contiguous;
  conjugated = other->conjugated;
  negated = other->negated;
  storage = other->storage;
}

void Tensor::share_levels(const Tensor* other) {
  own_layers = (own_layers & ~kTransforms) | (other->own_layers & kTransforms);
  // The old values go last, since freeing them may run any Python code.
  const Ref old[] = {std::exchange(level, other->level), std::exchange(inner, other->inner),
                     std::exchange(tangents, other->tangents)};
}

TensorRef empty(const Dims& sizes, DType* dtype, Device* device) {
  const int64_t numel = checked_numel(sizes);
  int64_t bytes;
  require(!__builtin_mul_overflow(numel, dtype->item_size, &bytes), "the size ", sizes, " overflows 64 bits");
  TensorRef tensor = fresh_tensor(new_storage(bytes, device), dtype);
  tensor->sizes = sizes;
  tensor->strides = sizes;
  int64_t step = 1;
  for (int dim = sizes.size() - 1; dim >= 0; --dim) {
    tensor->strides[dim] = step;
    step *= sizes[dim] ? sizes[dim] : 1;
  }
  tensor->numel = numel;
  return tensor;
}

TensorRef empty_strided(const Dims& sizes, const Dims& strides, DType* dtype, Device* device) {
  const Geometry geometry{sizes, strides};
  return tensor_over(new_storage(bytes_needed(geometry, dtype->item_size), device), geometry, dtype);
}

TensorRef empty_like(const Tensor* model, DType* dtype, Device* device, MemoryFormat* format) {
  const Dims& sizes = model->sizes;
  if (format == contiguous_format) return empty(sizes, dtype, device);
  if (format != preserve_format) return empty_strided(sizes, strides_in_format(sizes, format), dtype, device);
  if (model->contiguous || is_dense(*model)) {
    TensorRef tensor = empty(sizes, dtype, device);
    tensor->strides = model->strides;
    tensor->contiguous = model->contiguous;
    return tensor;
  }
  const Geometry* const models[] = {model};
  return empty_strided(sizes, strides_following(sizes, models), dtype, device);
}

TensorRef tensor_over(Storage* storage, const Geometry& geometry, DType* dtype) {
  TensorRef tensor = fresh_tensor(share(storage), dtype);
  require_fit(geometry, dtype, storage);
  static_cast<Geometry&>(*tensor.get()) = geometry;
  tensor->measure();
  return tensor;
}

TensorRef twin_of(const Tensor* tensor, PyTypeObject* type) {
  TensorRef twin = blank_tensor(type);
  twin->show_data_of(tensor);
  twin->inference = tensor->inference;
  return twin;
}

TensorRef alias_of(Tensor* tensor, PyTypeObject* type) {
  TensorRef alias = twin_of(tensor, type);
  alias->version.join(tensor->version);
  return alias;
}

void resize(Tensor* tensor, const Dims& sizes, const Dims& strides) {
  require<ErrorKind::NotImplemented>(tensor->is_strided(), "cannot resize a tensor of the layout ", tensor->layout);
  require(!tensor->level, "cannot resize a tensor that a function transform follows");
  const Geometry geometry{sizes, strides, tensor->offset};
  const int64_t bytes = bytes_needed(geometry, tensor->dtype->item_size);
  if (bytes > tensor->storage->size) tensor->storage->resize(bytes);
  static_cast<Geometry&>(*tensor) = geometry;
  tensor->measure();
}

// Rules ask for the same few shapes again and again, and a `Size` cannot change, so recent ones are shared.
Ref size_object(Ints sizes) {
  static Supplied size_type("Size");
  static auto* const recent = new std::pair<Dims, Ref>[64];  // never freed, since it outlives the interpreter
  uint64_t hash = 0;
  for (const int64_t size : sizes) hash = (hash + size + 1) * 0x9e3779b97f4a7c15;
  auto& [held, object] = recent[hash >> 58];
  if (object && std::ranges::equal(Ints(held), sizes)) return object;
  Dims wanted(sizes);  // a copy, because making a tuple may run a finaliser that resizes the tensor
  Ref made = tuple_of_ints(wanted, reinterpret_cast<PyTypeObject*>(size_type.get()));
  held = std::move(wanted);
  object = made;
  return made;
}

void destroy_tensor(PyObject* object) {
  Tensor* tensor = as_tensor(object);
  PyObject_GC_UnTrack(object);
  if (!tensor->grad) return finish_off(tensor);
  free_link(object, [](PyObject* object) { finish_off(as_tensor(object)); });
}

int traverse_tensor(PyObject* object, visitproc visit, void* arg) {
  Tensor* tensor = as_tensor(object);
  for (PyObject* held :
       {tensor->base.object(), tensor->grad_fn.object(), tensor->grad.object(), tensor->hooks.object(),
        tensor->dict.object(), tensor->level.object(), tensor->inner.object(), tensor->tangents.object()})
    Py_VISIT(held);
  Py_VISIT(Py_TYPE(object));
  return 0;
}

int clear_tensor(PyObject* object) {
  Tensor* tensor = as_tensor(object);
  tensor->base = nullptr;
  tensor->grad_fn = nullptr;
  tensor->grad = nullptr;
  tensor->hooks = nullptr;
  tensor->dict = nullptr;
  tensor->tangents = nullptr;
  return 0;
}

}  // namespace rushlight
