// The Python type `Tensor`: its attributes, and the few methods that are neither operators nor Python.
#include "autograd/history.h"
#include "core/promotion.h"
#include "dispatch/boundary.h"
#include "dispatch/dispatch.h"
#include "dispatch/writes.h"
#include "python/binding.h"
#include "transforms/level.h"

namespace rushlight {
namespace {

// A method with one optional parameter, which may be given by its name. The body gets None if it is absent.
template <const char* keyword, class Body>
PyMethodDef method_with_option(const char* name, Body, const char* doc) {
  const auto call = [](PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    return guarded([&] {
      count += keywords ? Py_SIZE(keywords) : 0;
      const auto named = [&](const char* name) {
        return !PyUnicode_CompareWithASCIIString(items_of(keywords)[0], name);
      };
      require<ErrorKind::Type>(count <= 1 && (!keywords || !count || named(keyword) ||
                                              (std::string_view(keyword) == "dim" && named("axis"))),
                               "expected no argument but `", keyword, "`");
      return to_python(Body()(as_tensor(self), count ? args[0] : Py_None));
    });
  };
  return {name, erase(call), METH_FASTCALL | METH_KEYWORDS, doc};
}
constexpr char kDim[] = "dim", kMemoryFormat[] = "memory_format";

Ref along(const Dims& values, PyObject* dim) {
  const int64_t given = to_int(dim);
  require<ErrorKind::Index>(!values.empty(), "dimension ", given, " was given, but the tensor has no dimensions");
  return py_int(values[wrap_dim(given, values.size())]);
}

Ref nested_list(const Tensor* tensor, int dim, int64_t offset) {
  if (dim == tensor->ndim())
    return load_number(tensor->read() + offset * tensor->dtype->item_size, tensor->dtype->type());
  Ref list = own(PyList_New(tensor->sizes[dim]));
  for (int64_t i = 0; i < tensor->sizes[dim]; ++i)
    PyList_SET_ITEM(list.get(), i, nested_list(tensor, dim + 1, offset + i * tensor->strides[dim]).release());
  return list;
}

Ref to_list(Tensor* tensor) {
  static Supplied readable("readable");
  if (!tensor->is_plain()) return to_list(tensor_from(readable, tensor));
  return nested_list(twin_of(tensor), 0, 0);
}

Storage* own_storage(const Tensor* tensor) {
  require(!is_batched(tensor), "vmap: a batched tensor has no storage of its own to read, copy or export");
  return tensor->storage;
}

int64_t data_pointer(Tensor* tensor) {
  const int64_t start = own_storage(tensor)->reveal();
  return start && tensor->numel ? start + tensor->offset * tensor->dtype->item_size : 0;
}

Ref describe_launch(PyObject* arguments) {
  require<ErrorKind::Type>(PyTuple_Check(arguments), "expected a tuple of arguments");
  const Ref values = own(PyList_New(0));
  SmallVector<int64_t, 64> key;
  for (PyObject* argument : items_of(arguments)) {
    Tensor* tensor = is_tensor(argument) ? as_tensor(argument) : nullptr;
    check_status(PyList_Append(values, tensor ? py_int(data_pointer(tensor)) : share(argument)));
    key.push_back(reinterpret_cast<int64_t>(tensor ? static_cast<void*>(tensor->dtype) : Py_TYPE(argument)));
    if (!tensor) continue;
    key.push_back(reinterpret_cast<int64_t>(tensor->device()));
    key.push_back(tensor->ndim());
    key.append(Ints(tensor->sizes));
    key.append(Ints(tensor->strides));
  }
  return pack(own(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(key.data()), 8 * key.size())), values);
}

void set_requires_grad(Tensor* tensor, PyObject* flag) {
  require(PyBool_Check(flag), "requires_grad must be a bool, got ", Py_TYPE(flag)->tp_name);
  const bool wanted = flag == Py_True;
  require(!current_grad_fn(tensor), "only a leaf's requires_grad can be changed; use detach() to get one");
  require(!wanted || tensor->dtype->is_inexact(), "only floating point and complex tensors can require gradients, got ",
          tensor->dtype);
  require(!wanted || !tensor->inference || thread_state.inference,
          "an inference tensor cannot be made to require gradients outside inference mode");
  require(!wanted || !tensor->level || tensor->level->kind != Level::kBatch,
          "a batched tensor cannot be made to require gradients; use func.grad or func.vjp inside vmap");
  tensor->wants_grad = wanted;
}

Ref get_grad(Tensor* tensor) {
  if (!tensor->grad && tensor->grad_fn && !tensor->retains_grad)
    check_status(
        PyErr_WarnEx(PyExc_UserWarning,
                     "this tensor is not a leaf, so backward will not fill its .grad; call retain_grad() on it", 1));
  return tensor->grad;
}

void set_grad(Tensor* tensor, PyObject* value) {
  Tensor* grad = value == Py_None ? nullptr : from_python<Tensor*>(value);
  require(grad != tensor, "a tensor cannot be its own gradient");
  if (grad)
    require(grad->dtype == tensor->dtype && grad->device() == tensor->device() && grad->sizes == tensor->sizes,
            "a gradient must be like its tensor (", tensor->dtype, " on ", tensor->device(), ", shape ", tensor->sizes,
            "), got ", grad->dtype, " on ", grad->device(), ", shape ", grad->sizes);
  tensor->grad = share(grad);
}

void set_data(Tensor* tensor, Tensor* data) {
  data = live_part(data);
  require(!tensor->level && !data->level,
          "cannot replace the data of, or by, a tensor that a function transform follows");
  require(!tensor->requires_grad() || data->dtype->is_inexact(),
          "a tensor that requires gradients needs floating point or complex data, got ", data->dtype);
  const bool moves = tensor->storage != data->storage;
  tensor->inference = data->inference;
  tensor->show_data_of(data);
  if (moves) tensor->base = nullptr;
}

Layers layers_of_class(PyObject* type) {
  static Supplied ask("layers_of_class");
  require<ErrorKind::Type>(PyType_Check(type) && PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type), tensor_type),
                           "expected a subclass of Tensor, got ", type);
  return to_int(ask(type)) & (kOverrides | kObservers);
}

// The same elements and history under another class.
TensorRef make_subclass(PyObject* type, Tensor* data) {
  const Layers layers = layers_of_class(type);
  TensorRef made = alias_of(data, reinterpret_cast<PyTypeObject*>(type));
  made->own_layers = layers;
  made->share_levels(data);
  made->base = data->base;
  made->origin = data->origin;
  set_history(made, current_grad_fn(data), data->output_index);
  return made;
}

void set_class(Tensor* tensor, PyObject* type) {
  const Layers layers = layers_of_class(type);
  call_method(
      own(PyMapping_GetItemString(attribute(reinterpret_cast<PyObject*>(&PyBaseObject_Type), "__dict__"), "__class__")),
      "__set__", tensor, type);
  tensor->own_layers = layers | (tensor->own_layers & kTransforms);
}

TensorRef get_data(Tensor* tensor) {
  if (tensor->level) return tensor_from(ops::detach, tensor);
  if (tensor->own_layers & kObservers) return detached(tensor);
  TensorRef data = twin_of(tensor, tensor->own_layers ? Py_TYPE(tensor) : tensor_type);
  data->own_layers = tensor->own_layers;
  return data;
}

// A tensor that has a geometry and a device but no elements, which any kernel therefore refuses.
TensorRef make_wrapper(PyObject* type, Tensor* model, Device* device) {
  TensorRef wrapper = make_subclass(type, model);
  wrapper->storage = new_storage(0, meta_device);
  wrapper->storage->device = device->id == cpu_device->id ? cpu_device : device;
  wrapper->storage->shrunk = true;
  return wrapper;
}

// A tensor of another layout, with the dtype and device of its values. It has no bytes, so no kernel can read it.
TensorRef tensor_in_layout(Layout* layout, const Dims& sizes, Tensor* values) {
  TensorRef tensor = empty({0}, values->dtype, meta_device);
  tensor->storage->device = values->device();
  tensor->storage->shrunk = true;
  tensor->storage->pins = 1;  // so that it is never resized
  tensor->numel = checked_numel(sizes);
  tensor->sizes = sizes;
  tensor->strides = Dims(sizes.size());
  tensor->contiguous = false;
  tensor->layout = layout;
  return tensor;
}

// Does for a wrapper's view, which its own code made, what a view's rule does for a plain one.
void adopt_view(Tensor* view, Tensor* input, bool tracked, bool one_of_several) {
  if (view == input || view->base || view->storage == input->storage || input->storage->size) return;
  view->storage = input->storage;
  view->version.join(input->version);
  if (tracked) track_view(view, input, thread_state, one_of_several);
}

// Makes a slice of a `Size` a `Size` too.
void keep_type_in_slices(PyObject* type) {
  require<ErrorKind::Type>(PyType_Check(type) && reinterpret_cast<PyTypeObject*>(type)->tp_base == &PyTuple_Type,
                           "expected a subclass of tuple");
  reinterpret_cast<PyTypeObject*>(type)->tp_as_mapping->mp_subscript = [](PyObject* self, PyObject* key) {
    return guarded([&] {
      Ref found = own(PyTuple_Type.tp_as_mapping->mp_subscript(self, key));
      if (!PySlice_Check(key)) return found;
      return tuple_of(Py_SIZE(found.get()), [&](int64_t i) { return share(items_of(found)[i]); }, Py_TYPE(self));
    });
  };
}

std::vector<PyMethodDef> methods() {
  return {
      method_with_option<kDim>(
          "size",
          [](Tensor* t, PyObject* dim) { return dim == Py_None ? size_object(t->sizes) : along(t->sizes, dim); },
          "The shape, or the size of one dimension."),
      method_with_option<kDim>(
          "stride",
          [](Tensor* t, PyObject* dim) { return dim == Py_None ? tuple_of_ints(t->strides) : along(t->strides, dim); },
          "The steps between neighbours in the storage, in elements."),
      method_with_option<kMemoryFormat>(
          "is_contiguous",
          [](Tensor* t, PyObject* format) {
            return format == Py_None ? t->contiguous : is_contiguous(*t, from_python<MemoryFormat*>(format));
          },
          "Whether the elements fill their memory in the format's order."),
      method(
          "dim", [](Tensor* t) { return t->ndim(); }, "The number of dimensions."),
      method(
          "numel", [](Tensor* t) { return t->numel; }, "The number of elements."),
      method(
          "element_size", [](Tensor* t) { return t->dtype->item_size; }, "The bytes in one element."),
      method(
          "storage_offset", [](Tensor* t) { return t->offset; }, "Where the first element is in the storage."),
      method(
          "untyped_storage", [](Tensor* t) { return own_storage(t); }, "The bytes that this tensor is a window on."),
      method(
          "data_ptr", [](Tensor* t) { return data_pointer(t); }, "The first element's address."),
      method(
          "is_floating_point", [](Tensor* t) { return t->dtype->category == Category::Float; },
          "Whether the dtype is a real float."),
      method(
          "is_complex", [](Tensor* t) { return t->dtype->category == Category::Complex; },
          "Whether the dtype is complex."),
      method(
          "is_conj", [](Tensor* t) { return t->conjugated; }, "Whether the stored elements are seen conjugated."),
      method(
          "is_neg", [](Tensor* t) { return t->negated; }, "Whether the stored elements are seen negated."),
      method(
          "is_inference", [](Tensor* t) { return t->inference; }, "Whether it was made in inference mode."),
      method(
          "item", [](Tensor* t) { return item_of(t); }, "The only element, as a Python number."),
      method(
          "tolist", [](Tensor* t) { return to_list(t); }, "The elements, as nested lists of Python numbers."),
  };
}

std::vector<PyGetSetDef> properties() {
  return {
      property(
          "shape", [](Tensor* t) { return size_object(t->sizes); }, "The size of each dimension."),
      settable(
          "__class__", [](Tensor* t) { return reinterpret_cast<PyObject*>(Py_TYPE(t)); },
          [](Tensor* t, PyObject* type) { set_class(t, type); }),
      property(
          "ndim", [](Tensor* t) { return t->ndim(); }, "The number of dimensions."),
      property(
          "dtype", [](Tensor* t) { return t->dtype; }, "The type of the elements."),
      property(
          "device", [](Tensor* t) { return t->device(); }, "Where the elements live."),
      property(
          "layout", [](Tensor* t) { return t->layout; }, "How the elements are stored."),
      property(
          "is_meta", [](Tensor* t) { return t->device() == meta_device; }, "Whether it has a shape but no data."),
      property(
          "grad_fn", [](Tensor* t) { return current_grad_fn(t); }, "The node that made it, or None."),
      property(
          "is_leaf", [](Tensor* t) { return !current_grad_fn(t); }, "Whether it has no `grad_fn`."),
      property(
          "output_nr", [](Tensor* t) { return t->output_index; }, "Which of its node's results it is."),
      property(
          "retains_grad", [](Tensor* t) { return t->retains_grad; }, "Whether `retain_grad` was called."),
      property(
          "_base", [](Tensor* t) { return t->base; }, "The tensor that this is a view of, or None."),
      property("_level", [](Tensor* t) { return t->level; }),
      property("_inner", [](Tensor* t) { return t->inner; }),
      property(
          "_version",
          [](Tensor* t) {
            require(!t->inference, "an inference tensor has no version counter");
            return t->version.get();
          },
          "How often it, or a view of the same tensor, has been written to."),
      settable(
          "requires_grad", [](Tensor* t) { return t->requires_grad(); },
          [](Tensor* t, PyObject* flag) { set_requires_grad(t, flag); },
          "Whether autograd records what is done with it."),
      settable(
          "grad", [](Tensor* t) { return get_grad(t); }, [](Tensor* t, PyObject* grad) { set_grad(t, grad); },
          "The sum of the gradients so far, or None."),
      settable(
          "data", [](Tensor* t) { return get_data(t); }, [](Tensor* t, Tensor* data) { set_data(t, data); },
          "The same elements, out of autograd's sight."),
      settable(
          "_leaf_hooks", [](Tensor* t) { return t->hooks; },
          [](Tensor* t, PyObject* hooks) { t->hooks = share(hooks == Py_None ? nullptr : hooks); }),
  };
}

}  // namespace

void bind_tensor(PyObject* module) {
  const auto construct_tensor = [](PyTypeObject* type, PyObject* args, PyObject* kwargs) {
    static Supplied constructor("construct_tensor");
    return construct_in_python(constructor, type, args, kwargs);
  };
  std::vector<PyType_Slot> slots = operator_slots();
  slots.insert(slots.end(), {slot(Py_tp_new, construct_tensor), slot(Py_tp_dealloc, destroy_tensor),
                             slot(Py_tp_traverse, traverse_tensor), slot(Py_tp_clear, clear_tensor)});
  tensor_type = add_type(module, {.name = "rushlight.Tensor",
                                  .doc = "An array of one dtype: sizes, strides and an offset over a shared storage.",
                                  .size = sizeof(Tensor),
                                  .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                                  .dict_offset = offsetof(Tensor, dict),
                                  .weak_references_offset = offsetof(Tensor, weak_references),
                                  .slots = slots,
                                  .methods = methods(),
                                  .properties = properties()});
  add_functions(
      module,
      {
          function(
              "describe_launch", [](PyObject* arguments) { return describe_launch(arguments); },
              "For a tuple of a kernel's arguments: a key that covers all but their addresses and values, and a list "
              "of those."),
          function("keep_type_in_slices", [](PyObject* type) { keep_type_in_slices(type); }),
          function("make_wrapper",
                   [](PyObject* type, Tensor* model, Device* device) { return make_wrapper(type, model, device); }),
          function("tensor_in_layout",
                   [](Layout* layout, Dims sizes, Tensor* values) { return tensor_in_layout(layout, sizes, values); }),
          function("adopt_view", [](Tensor* view, Tensor* input, bool tracked,
                                    bool several) { adopt_view(view, input, tracked, several); }),
          function("make_subclass", [](PyObject* type, Tensor* data) { return make_subclass(type, data); }),
          function("tensor_over", [](Storage* storage, DType* dtype, Dims sizes, Dims strides,
                                     int64_t offset) { return tensor_over(storage, {sizes, strides, offset}, dtype); }),
          function("resize", [](Tensor* tensor, Dims sizes, Dims strides) { resize(tensor, sizes, strides); }),
          function("count_write",
                   [](Tensor* tensor) {
                     require_writable_metadata(tensor, thread_state);
                     count_write(tensor, thread_state);
                   }),
          function(
              "strides_in_format",
              [](Dims sizes, MemoryFormat* format) { return checked_numel(sizes), strides_in_format(sizes, format); }),
          function("suggests_channels_last", [](Tensor* tensor) { return suggests_channels_last(*tensor); }),
          function("may_overlap_itself",
                   [](Dims sizes, Dims strides) {
                     const Geometry geometry{sizes, strides};
                     return bytes_needed(geometry, 1) && may_overlap_itself(geometry);
                   }),
          function("shares_memory", [](Tensor* a, Tensor* b) { return shares_memory(a, b); }),
      });
}

}  // namespace rushlight
