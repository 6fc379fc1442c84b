// Dtypes, devices, layouts and memory formats: open registries of small objects that are never freed.
#pragma once

#include "core/object.h"
#include "core/scalar_type.h"

namespace rushlight {

// Kinds of number, in the order of promotion.
enum class Category : int { Bool, Integer, Float, Complex };

struct Tag : PyObject {
  PyObject* name;
  int id;
  PyObject* dict;
};

struct DType : Tag {
  bool is_builtin() const { return id < kBuiltinTypes; }
  ScalarType type() const { return static_cast<ScalarType>(id); }
  bool is_inexact() const { return category >= Category::Float; }

  int item_size;
  Category category;
};

// `id` numbers the type of device, which chooses the back end.
struct Device : Tag {
  int index;
};

struct Layout : Tag {};
struct MemoryFormat : Tag {};

// The tags that the core itself uses; `python/tag_types.cpp` makes them.
inline DType* builtin_dtypes[kBuiltinTypes];
inline DType* default_dtype;
inline Device *cpu_device, *meta_device;
inline Layout* strided_layout;
inline MemoryFormat *contiguous_format, *preserve_format, *channels_last, *channels_last_3d;
inline PyTypeObject *dtype_type, *device_type, *layout_type, *memory_format_type;

inline DType* dtype_of(ScalarType type) { return builtin_dtypes[static_cast<int>(type)]; }
inline void append(std::string& text, Tag* tag) { ::append(text, tag->name); }
inline void append(std::string& text, Device* device) {
  ::append(text, device->name);
  if (device->index >= 0) text += ":" + std::to_string(device->index);
}

template <class T>
T* tag_or(PyObject* argument, T* fallback) {
  return argument == Py_None ? fallback : static_cast<T*>(argument);
}

}  // namespace rushlight
