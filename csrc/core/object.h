// Owning references to Python objects, and calls between C++ and Python.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <utility>

#include "core/error.h"
#include "core/small_vector.h"

// Beside `PyObject`, so that `fail` finds it.
void append(std::string& text, PyObject* object);

namespace rushlight {

// Thrown when a Python exception is already set.
struct PythonError {};

template <class T>
class Owned {
 public:
  Owned() = default;
  Owned(std::nullptr_t) {}
  Owned(const Owned& other) : pointer_(other.pointer_) { Py_XINCREF(object()); }
  Owned(Owned&& other) noexcept : pointer_(other.release()) {}
  template <class U>
    requires std::is_same_v<T, PyObject>
  Owned(Owned<U> other) : pointer_(reinterpret_cast<PyObject*>(other.release())) {}
  ~Owned() { Py_XDECREF(object()); }

  // The old value goes last, since freeing it may run any Python code.
  Owned& operator=(Owned other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }

  static Owned adopt(T* pointer) {
    Owned owned;
    owned.pointer_ = pointer;
    return owned;
  }

  operator T*() const { return pointer_; }
  T* operator->() const { return pointer_; }
  T* get() const { return pointer_; }
  PyObject* object() const { return reinterpret_cast<PyObject*>(pointer_); }
  T* release() { return std::exchange(pointer_, nullptr); }

  template <class U>
  Owned<U> as() && {
    return Owned<U>::adopt(static_cast<U*>(release()));
  }

 private:
  T* pointer_ = nullptr;
};

using Ref = Owned<PyObject>;

template <class T>
Owned<T> share(T* pointer) {
  Py_XINCREF(reinterpret_cast<PyObject*>(pointer));
  return Owned<T>::adopt(pointer);
}

// Takes the new reference that a CPython function returned, or throws its error.
inline Ref own(PyObject* result) {
  if (!result) [[unlikely]]
    throw PythonError();
  return Ref::adopt(result);
}

inline int check_status(int status) {
  if (status < 0) throw PythonError();
  return status;
}

inline Ref none() { return share(Py_None); }
inline PyObject* py_bool(bool value) { return value ? Py_True : Py_False; }
inline Ref py_int(int64_t value) { return own(PyLong_FromLongLong(value)); }
inline Ref attribute(PyObject* object, const char* name) { return own(PyObject_GetAttrString(object, name)); }

inline int64_t to_int(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) [[unlikely]]
    throw PythonError();
  return value;
}

inline std::span<PyObject*> items_of(PyObject* tuple) {
  return {reinterpret_cast<PyTupleObject*>(tuple)->ob_item, static_cast<size_t>(Py_SIZE(tuple))};
}

// A tuple, or an instance of a subclass of it, holding `item(0)` to `item(count - 1)`.
template <class Item>
Ref tuple_of(int64_t count, const Item& item, PyTypeObject* type = nullptr) {
  Ref tuple = own(type ? type->tp_alloc(type, count) : PyTuple_New(count));
  for (int64_t i = 0; i < count; ++i) items_of(tuple)[i] = Ref(item(i)).release();
  return tuple;
}

inline Ref tuple_of_ints(Ints values, PyTypeObject* type = nullptr) {
  return tuple_of(values.size(), [&](int64_t i) { return py_int(values[i]); }, type);
}

template <class... Items>
Ref pack(const Items&... items) {
  return own(PyTuple_Pack(sizeof...(items), static_cast<PyObject*>(items)...));
}

Dims to_dims(PyObject* tuple_of_integers);

// At exit, CPython ends a daemon thread that asks for the GIL by unwinding its stack. Our destructors would then touch
// objects without the GIL, so the thread stops here for good instead.
template <class Action>
auto may_take_gil(const Action& action) {
  struct Guard {
    ~Guard() {
      while (!returned) pause();
    }
    bool returned = false;
  } guard;
  const auto result = action();
  guard.returned = true;
  return result;
}

inline Ref vectorcall(PyObject* callable, PyObject* const* args, size_t count, PyObject* keywords = nullptr) {
  return own(may_take_gil([&] { return PyObject_Vectorcall(callable, args, count, keywords); }));
}

template <class... Args>
Ref call_python(PyObject* callable, const Args&... args) {
  PyObject* const values[] = {static_cast<PyObject*>(args)..., nullptr};
  return vectorcall(callable, values, sizeof...(args));
}

template <class... Args>
Ref call_method(PyObject* object, const char* name, const Args&... args) {
  return call_python(attribute(object, name), args...);
}

// Something that the Python side supplies by name, through `_core.supplied`, and that is looked up on first use.
class Supplied {
 public:
  constexpr explicit Supplied(const char* name) : name_(name) {}
  PyObject* get() { return object_ ? object_ : find(); }

  template <class... Args>
  Ref operator()(const Args&... args) {
    return call_python(get(), args...);
  }

  static inline PyObject* table = nullptr;

 private:
  PyObject* find();

  const char* name_;
  PyObject* object_ = nullptr;
};

// Sets the Python exception that stands for the C++ exception being handled.
void raise_current_exception();

// Runs `body` for a CPython slot: an exception becomes a Python one, and the slot's error value.
template <class Body>
auto guarded(const Body& body) {
  constexpr bool returns_status = std::is_arithmetic_v<decltype(body())>;
  try {
    if constexpr (returns_status)
      return body();
    else
      return Ref(body()).release();
  } catch (...) {
    raise_current_exception();
  }
  if constexpr (returns_status)
    return decltype(body())(-1);
  else
    return static_cast<PyObject*>(nullptr);
}

// Runs T's constructor in an object that CPython has allocated.
template <class T>
Owned<T> construct(PyObject* object) {
  const PyObject header = *own(object).release();
  T* constructed = new (object) T;
  *static_cast<PyObject*>(constructed) = header;
  return Owned<T>::adopt(constructed);
}

// Keeps the memory of dead objects of one size, for objects that are made in every call. Guarded by the GIL.
template <class T, bool kCollected>
class FreeList {
 public:
  Owned<T> make(PyTypeObject* type) {
    if (!count_) return construct<T>(type->tp_alloc(type, 0));
    T* object = new (objects_[--count_]) T;
    PyObject_Init(object, type);
    if (kCollected) PyObject_GC_Track(object);
    return Owned<T>::adopt(object);
  }

  // Ends an object that the collector no longer tracks.
  void destroy(T* object, bool reusable) {
    PyTypeObject* type = Py_TYPE(object);
    const PyObject header = *object;
    object->~T();
    PyObject* remains = new (object) PyObject(header);
    if (reusable && count_ < kCapacity)
      objects_[count_++] = remains;
    else
      type->tp_free(remains);
    Py_DECREF(type);
  }

 private:
#ifdef RL_SANITIZE
  static constexpr int kCapacity = 0;
#else
  static constexpr int kCapacity = 2048;
#endif
  void* objects_[kCapacity + 1];
  int count_ = 0;
};

// Sets a variable for the length of a scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

}  // namespace rushlight
