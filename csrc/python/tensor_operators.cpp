// Python's operators on tensors, each of which calls the declared operator of that meaning.
#include <algorithm>

#include "dispatch/boundary.h"
#include "dispatch/dispatch.h"
#include "python/binding.h"

namespace rushlight {
namespace {

template <size_t kSize>
struct Name {
  constexpr Name(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }
  char text[kSize];
};

template <Name name>
constinit Supplied declared(name.text);

template <Name name>
PyObject* unary(PyObject* operand) {
  return guarded([&] { return own(call_function(declared<name>.get(), &operand, 1, nullptr)); });
}

template <Name name>
PyObject* binary(PyObject* left, PyObject* right) {
  return guarded([&] {
    PyObject* const args[] = {left, right};
    for (PyObject* operand : args)
      if (!Py_IS_TYPE(operand, tensor_type) && !is_plain_number(operand) && !is_tensor(operand) &&
          !as_number(operand) && !has_overrides(args))
        return share(Py_NotImplemented);
    return own(call_function(declared<name>.get(), args, 2, nullptr));
  });
}

template <Name name>
PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? binary<name>(base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* left, PyObject* right, int relation) {
  static constexpr binaryfunc relations[] = {binary<"lt">, binary<"le">, binary<"eq">,
                                             binary<"ne">, binary<"gt">, binary<"ge">};
  static Supplied tensor_from_array("tensor_from_array");
  return guarded([&] {
    Ref answer = own(relations[relation](left, right));
    if (answer != Py_NotImplemented || !PyObject_CheckBuffer(right)) return answer;
    // A NumPy array answers arithmetic itself, but leaves comparisons to us: `==` would otherwise be plain False.
    const Ref array = tensor_from_array(right, Py_None, Py_None);
    return array == Py_None ? answer : own(relations[relation](left, array));
  });
}

int truth(PyObject* self) {
  return guarded([&] {
    const int64_t count = as_tensor(self)->numel;
    require(count == 1, "the truth value of a tensor with ", count, " elements is ambiguous");
    return PyObject_IsTrue(item_of(as_tensor(self)));
  });
}

Py_ssize_t length(PyObject* self) {
  return guarded([&]() -> Py_ssize_t {
    require<ErrorKind::Type>(as_tensor(self)->ndim(), "len() of a 0-d tensor");
    return as_tensor(self)->sizes[0];
  });
}

}  // namespace

std::vector<PyType_Slot> operator_slots() {
#define RL_BINARY(id, name) slot(Py_nb_##id, binary<name>), slot(Py_nb_inplace_##id, binary<name "_">)
  return {
      RL_BINARY(add, "add"),
      RL_BINARY(subtract, "sub"),
      RL_BINARY(multiply, "mul"),
      RL_BINARY(true_divide, "div"),
      RL_BINARY(floor_divide, "floor_divide"),
      RL_BINARY(remainder, "remainder"),
      RL_BINARY(and, "bitwise_and"),
      RL_BINARY(or, "bitwise_or"),
      RL_BINARY(xor, "bitwise_xor"),
      RL_BINARY(lshift, "bitwise_left_shift"),
      RL_BINARY(rshift, "bitwise_right_shift"),
      slot(Py_nb_power, power<"pow">),
      slot(Py_nb_inplace_power, power<"pow_">),
      slot(Py_nb_matrix_multiply, binary<"matmul">),
      slot(Py_nb_negative, unary<"neg">),
      slot(Py_nb_positive, unary<"positive">),
      slot(Py_nb_absolute, unary<"abs">),
      slot(Py_nb_invert, unary<"bitwise_not">),
      slot(Py_nb_bool, truth),
      slot(Py_tp_richcompare, compare),
      slot(Py_tp_hash, PyBaseObject_Type.tp_hash),
      slot(Py_mp_length, length),
      slot(Py_mp_subscript, get_item),
      slot(Py_mp_ass_subscript, set_item),
  };
}

}  // namespace rushlight
