// The Python types of dtypes, devices, layouts and memory formats. `rushlight/tensors` adds their conveniences.
#include "core/promotion.h"
#include "python/binding.h"

namespace rushlight {
namespace {

template <class T>
T* new_tag(PyTypeObject* type, const char* name, int id) {
  T* tag = static_cast<T*>(own(type->tp_alloc(type, 0)).release());
  tag->name = own(PyUnicode_InternFromString(name)).release();
  tag->id = id;
  return tag;
}

DType* new_dtype(const char* name, int item_size, int category) {
  static int count = 0;
  require<ErrorKind::Value>(
      count < 256 && std::has_single_bit(unsigned(item_size)) && item_size <= 16 && category >= 0 && category <= 3,
      "there may be 256 dtypes, each of 1, 2, 4, 8 or 16 bytes and of one of the four categories");
  DType* dtype = new_tag<DType>(dtype_type, name, count++);
  dtype->item_size = item_size;
  dtype->category = static_cast<Category>(category);
  return dtype;
}

Device* new_device(const char* type, int backend, int index) {
  Device* device = new_tag<Device>(device_type, type, backend);
  device->index = index;
  return device;
}

Layout* new_layout(const char* name) {
  static int count = 0;
  return new_tag<Layout>(layout_type, name, count++);
}

template <class T>
PyTypeObject* add_tag_type(PyObject* module, TypeDescription description) {
  description.size = sizeof(T);
  description.dict_offset = offsetof(T, dict);
  if (description.slots.empty()) description.flags = Py_TPFLAGS_DISALLOW_INSTANTIATION;
  description.properties.push_back(property("name", [](Tag* tag) { return tag->name; }));
  return add_type(module, description);
}

}  // namespace

void bind_tags(PyObject* module) {
  dtype_type = add_tag_type<DType>(
      module, {.name = "rushlight.dtype",
               .doc = "The type of a tensor's elements.",
               .properties = {property("itemsize", [](DType* d) { return d->item_size; }),
                              property("is_floating_point", [](DType* d) { return d->category == Category::Float; }),
                              property("is_complex", [](DType* d) { return d->category == Category::Complex; })}});
  const auto construct_device = [](PyTypeObject* type, PyObject* args, PyObject* kwargs) {
    static Supplied constructor("construct_device");
    return construct_in_python(constructor, type, args, kwargs);
  };
  device_type = add_tag_type<Device>(
      module, {.name = "rushlight.device",
               .doc = "Where a tensor's elements live.",
               .slots = {slot(Py_tp_new, construct_device)},
               .properties = {property("index", [](Device* d) { return d->index < 0 ? none() : py_int(d->index); })}});
  layout_type = add_tag_type<Layout>(module, {"rushlight.layout", "How a tensor's elements are stored."});
  memory_format_type =
      add_tag_type<MemoryFormat>(module, {"rushlight.memory_format", "An order of dimensions in memory."});

  const char* const names[] = {"bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
                               "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  for (int id = 0; id < kBuiltinTypes; ++id) {
    const int category = (id >= 1) + (id >= 6) + (id >= 10);
    add_object(module, names[id], builtin_dtypes[id] = new_dtype(names[id], item_size(ScalarType(id)), category));
  }
  default_dtype = dtype_of(ScalarType::Float32);
  add_object(module, "cpu", cpu_device = new_device("cpu", 0, -1));
  add_object(module, "meta", meta_device = new_device("meta", 1, -1));
  add_object(module, "strided", strided_layout = new_layout("strided"));
  for (const auto& [format, name] : {std::pair{&contiguous_format, "contiguous_format"},
                                     {&preserve_format, "preserve_format"},
                                     {&channels_last, "channels_last"},
                                     {&channels_last_3d, "channels_last_3d"}})
    add_object(module, name, *format = new_tag<MemoryFormat>(memory_format_type, name, 0));

  const auto result_type = [](PyObject* first, PyObject* second) {
    Promotion promotion;
    for (PyObject* operand : {first, second}) {
      if (is_tensor(operand))
        promotion.add(as_tensor(operand)->dtype,
                      as_tensor(operand)->ndim() ? Promotion::kDimensioned : Promotion::kZeroDim);
      else
        promotion.add(dtype_of_number(operand), Promotion::kNumber);
    }
    return promotion.result();
  };
  add_functions(
      module,
      {
          function("new_dtype",
                   [](const char* name, int size, int category) { return new_dtype(name, size, category); }),
          function("new_device",
                   [](const char* type, int backend, int index) { return new_device(type, backend, index); }),
          function("new_layout", [](const char* name) { return new_layout(name); }),
          function(
              "get_default_dtype", [] { return default_dtype; }, "The dtype of floats, where nothing else decides."),
          function("set_default_dtype", [](DType* dtype) { default_dtype = dtype; }),
          function("promote_types", [](DType* a, DType* b) { return promote_types(a, b); }),
          function("can_cast", [](DType* from, DType* to) { return can_cast(from, to); }),
          function("result_type", result_type),
      });
}

}  // namespace rushlight
