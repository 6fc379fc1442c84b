// Turns plain C++ functions into CPython functions, methods and attributes.
#pragma once

#include <tuple>
#include <vector>

#include "autograd/node.h"

namespace rushlight {

template <class T>
PyTypeObject* python_type() {
  if constexpr (std::is_same_v<T, Tensor>) return tensor_type;
  if constexpr (std::is_same_v<T, Storage>) return storage_type;
  if constexpr (std::is_same_v<T, Node>) return node_type;
  if constexpr (std::is_same_v<T, Operator>) return operator_type;
  if constexpr (std::is_same_v<T, DType>) return dtype_type;
  if constexpr (std::is_same_v<T, Device>) return device_type;
  if constexpr (std::is_same_v<T, Layout>) return layout_type;
  if constexpr (std::is_same_v<T, MemoryFormat>) return memory_format_type;
  return &PyBaseObject_Type;  // for `self`, which CPython has checked
}

template <class T>
T from_python(PyObject* value) {
  if constexpr (std::is_same_v<T, bool>) {
    return check_status(PyObject_IsTrue(value));
  } else if constexpr (std::is_integral_v<T>) {
    return to_int(value);
  } else if constexpr (std::is_same_v<T, Dims>) {
    return to_dims(own(PySequence_Tuple(value)));
  } else if constexpr (std::is_same_v<T, const char*>) {
    const char* text = PyUnicode_AsUTF8(value);
    return text ? text : throw PythonError();
  } else {
    PyTypeObject* type = python_type<std::remove_cv_t<std::remove_pointer_t<T>>>();
    require<ErrorKind::Type>(PyObject_TypeCheck(value, type), "expected ", type->tp_name, ", got ",
                             Py_TYPE(value)->tp_name);
    return static_cast<T>(value);
  }
}

// A plain pointer is borrowed, and null is None.
template <class T>
Ref to_python(T value) {
  if constexpr (std::is_same_v<T, bool>)
    return share(py_bool(value));
  else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
    return py_int(static_cast<int64_t>(value));
  else if constexpr (std::is_same_v<T, Dims>)
    return tuple_of_ints(value);
  else if constexpr (std::is_pointer_v<T>)
    return value ? Ref(share(value)) : none();
  else
    return value ? Ref(std::move(value)) : none();
}

// Calls `function`, with `self` first if there is one.
template <class R, class... P>
PyObject* invoke(R (*function)(P...), PyObject* self, PyObject* const* args, int64_t count) {
  return guarded([&] {
    const int skipped = self != nullptr;
    require<ErrorKind::Type>(count + skipped == sizeof...(P), "expected ", sizeof...(P) - skipped, " arguments, got ",
                             count);
    return [&]<size_t... i>(std::index_sequence<i...>) {
      if constexpr (std::is_void_v<R>)
        return function(from_python<std::decay_t<P>>(self && !i ? self : args[i - skipped])...), none();
      else
        return to_python(function(from_python<std::decay_t<P>>(self && !i ? self : args[i - skipped])...));
    }(std::index_sequence_for<P...>());
  });
}

template <class Function>
PyCFunction erase(Function function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(+function));
}

// Each of these takes a lambda without captures. Arguments are positional.
template <class F>
PyMethodDef function(const char* name, F, const char* doc = nullptr) {
  const auto call = [](PyObject*, PyObject* const* args, Py_ssize_t count) {
    return invoke(+F(), nullptr, args, count);
  };
  return {name, erase(call), METH_FASTCALL, doc};
}

template <class F>
PyMethodDef method(const char* name, F, const char* doc = nullptr) {
  const auto call = [](PyObject* self, PyObject* const* args, Py_ssize_t count) {
    return invoke(+F(), self, args, count);
  };
  return {name, erase(call), METH_FASTCALL, doc};
}

template <class Get>
PyGetSetDef property(const char* name, Get, const char* doc = nullptr) {
  return {name, [](PyObject* self, void*) { return invoke(+Get(), self, &self, 0); }, nullptr, doc};
}

// Deleting the attribute sets it to None.
template <class Get, class Set>
PyGetSetDef settable(const char* name, Get get, Set, const char* doc = nullptr) {
  PyGetSetDef definition = property(name, get, doc);
  definition.set = [](PyObject* self, PyObject* value, void*) {
    if (!value) value = Py_None;
    return Ref::adopt(invoke(+Set(), self, &value, 1)) ? 0 : -1;
  };
  return definition;
}

template <class Function>
PyType_Slot slot(int id, Function function) {
  return {id, reinterpret_cast<void*>(+function)};
}

struct TypeDescription {
  const char* name;
  const char* doc;
  int size;
  unsigned long flags = 0;
  Py_ssize_t dict_offset = 0, weak_references_offset = 0, vectorcall_offset = 0;
  std::vector<PyType_Slot> slots = {};
  std::vector<PyMethodDef> methods = {};
  std::vector<PyGetSetDef> properties = {};
};

// Makes a type that Python code may add methods to, and puts it in the module.
PyTypeObject* add_type(PyObject* module, TypeDescription description);
void add_functions(PyObject* module, std::vector<PyMethodDef> functions);
void add_object(PyObject* module, const char* name, PyObject* object);

// A `tp_new` that hands `(cls, *args, **kwargs)` to Python. Setting `__new__` instead would let `object.__new__` make
// instances that no constructor has run for.
PyObject* construct_in_python(Supplied& constructor, PyTypeObject* type, PyObject* args, PyObject* kwargs);

// The parts of the module, each in its own file.
void bind_tags(PyObject* module);
void bind_storage(PyObject* module);
void bind_tensor(PyObject* module);
void bind_dispatcher(PyObject* module);
void bind_autograd(PyObject* module);
void bind_levels(PyObject* module);
void bind_dlpack(PyObject* module);
void bind_journal(PyObject* module);
void bind_fusion(PyObject* module);

// Parts of the Tensor type.
std::vector<PyType_Slot> operator_slots();
PyObject* get_item(PyObject* tensor, PyObject* key);
int set_item(PyObject* tensor, PyObject* key, PyObject* value);

}  // namespace rushlight
