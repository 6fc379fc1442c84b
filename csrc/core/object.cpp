#include "core/object.h"

void append(std::string& text, PyObject* object) {
  const rushlight::Ref string = rushlight::own(PyObject_Str(object));
  const char* characters = PyUnicode_AsUTF8(string);
  if (!characters) throw rushlight::PythonError();
  text += characters;
}

namespace rushlight {

Dims to_dims(PyObject* tuple_of_integers) {
  Dims dims;
  for (PyObject* item : items_of(tuple_of_integers)) dims.push_back(to_int(item));
  return dims;
}

PyObject* Supplied::find() {
  PyObject* found = PyDict_GetItemString(table, name_);
  require<ErrorKind::NotImplemented>(found, "the core needs `", name_, "`, which nothing has supplied");
  return object_ = Py_NewRef(found);
}

void raise_current_exception() {
  try {
    throw;
  } catch (const PythonError&) {
  } catch (const Error& error) {
    PyObject* const types[] = {PyExc_RuntimeError,        PyExc_IndexError,    PyExc_ValueError, PyExc_TypeError,
                               PyExc_NotImplementedError, PyExc_OverflowError, PyExc_BufferError};
    PyErr_SetString(types[static_cast<int>(error.kind)], error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_RuntimeError, "not enough memory");
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "internal error in rushlight: %s", error.what());
  }
}

}  // namespace rushlight
