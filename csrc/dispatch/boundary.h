// Where Python calls come in: one parser, driven by the declared signatures.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

// A public function or method: one name over an ordered list of signatures.
struct Function : PyObject {
  enum Form { kPlain, kInPlace, kWithOut, kWithInPlaceFlag };
  struct Overload {
    Operator* op;
    Form form;
  };

  vectorcallfunc vectorcall;
  std::vector<Overload> overloads;
  Ref dict;
  PyObject* weak_references = nullptr;
};

inline PyTypeObject *function_type, *method_type;

PyObject* call_function(PyObject* function, PyObject* const* args, size_t count, PyObject* keywords);

// Calls one operator with a value for every parameter, as a layer's handler does to go on.
Ref call_operator(Operator* op, PyObject* args, PyObject* destination, bool in_place);

Operator* first_operator(PyObject* function);

// The exact bool, int, float or complex that `object` stands for, or null if it is no number. Tensors are not numbers.
Ref as_number(PyObject* object);

// The value of a tensor with one element.
Ref item_of(Tensor* tensor);

inline bool is_plain_number(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyComplex_CheckExact(object);
}

}  // namespace rushlight
