// The `rushlight._core` module.
#include "python/binding.h"

// After Python.h, which it needs.
#include <structmember.h>

namespace rushlight {
namespace {

// CPython keeps pointers into these tables for good.
template <class T>
T* immortal(std::vector<T> table) {
  table.push_back({});
  return (new std::vector<T>(std::move(table)))->data();
}

// Makes attribute reads skip the class's `__getattr__`, whose mere presence slows all of them. `super()` still finds
// it.
void bypass_getattr(PyObject* object) {
  PyTypeObject* type = reinterpret_cast<PyTypeObject*>(object);
  require<ErrorKind::Type>(PyType_Check(object) && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE), "expected a class");
  type->tp_getattro = PyObject_GenericGetAttr;
  PyType_Modified(type);
}

}  // namespace

PyTypeObject* add_type(PyObject* module, TypeDescription description) {
  std::vector<PyMemberDef> offsets;
  for (const auto& [name, offset] : {std::pair{"__dictoffset__", description.dict_offset},
                                     {"__weaklistoffset__", description.weak_references_offset},
                                     {"__vectorcalloffset__", description.vectorcall_offset}})
    if (offset) offsets.push_back({name, T_PYSSIZET, offset, READONLY, nullptr});
  if (description.dict_offset)
    description.properties.push_back({"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict});
  std::vector<PyType_Slot>& slots = description.slots;
  if (description.vectorcall_offset) {
    description.flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    slots.push_back(slot(Py_tp_call, PyVectorcall_Call));
  }
  slots.push_back({Py_tp_doc, const_cast<char*>(description.doc)});
  slots.push_back({Py_tp_members, immortal(offsets)});
  slots.push_back({Py_tp_methods, immortal(description.methods)});
  slots.push_back({Py_tp_getset, immortal(description.properties)});
  slots.push_back({});
  PyType_Spec spec{description.name, description.size, 0, static_cast<unsigned>(Py_TPFLAGS_DEFAULT | description.flags),
                   slots.data()};
  PyTypeObject* type = reinterpret_cast<PyTypeObject*>(own(PyType_FromSpec(&spec)).release());
  check_status(PyModule_AddType(module, type));
  return type;
}

void add_functions(PyObject* module, std::vector<PyMethodDef> functions) {
  check_status(PyModule_AddFunctions(module, immortal(std::move(functions))));
}

void add_object(PyObject* module, const char* name, PyObject* object) {
  check_status(PyModule_AddObjectRef(module, name, object));
}

PyObject* construct_in_python(Supplied& constructor, PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return guarded([&] {
    const Ref all = own(PySequence_Concat(pack(reinterpret_cast<PyObject*>(type)), args));
    return own(PyObject_Call(constructor.get(), all, kwargs));
  });
}

}  // namespace rushlight

PyMODINIT_FUNC PyInit__core() {
  using namespace rushlight;
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "rushlight._core",
                                "Tensors, the dispatcher and autograd's engine.", -1};
  return guarded([] {
    Ref module = own(PyModule_Create(&definition));
    add_object(module, "supplied", Supplied::table = own(PyDict_New()).release());
    for (const auto bind : {bind_tags, bind_storage, bind_tensor, bind_dispatcher, bind_autograd, bind_levels,
                            bind_dlpack, bind_journal, bind_fusion})
      bind(module);
    add_functions(module, {function("bypass_getattr", [](PyObject* type) { bypass_getattr(type); })});
    return module;
  });
}
