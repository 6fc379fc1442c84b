#include "dispatch/boundary.h"

#include <algorithm>

#include "core/journal.h"
#include "core/promotion.h"
#include "dispatch/dispatch.h"

namespace rushlight {
namespace {

// Why a signature does not fit; `rushlight/declare/errors.py` puts it into words.
struct Mismatch {
  const char* reason = nullptr;
  PyObject* name = Py_None;
  PyObject* value = Py_None;
};

bool is_list_or_tuple(PyObject* object) { return PyTuple_Check(object) || PyList_Check(object); }

// As `as_number`, but a tensor with one element that needs no gradient will do too.
Ref as_constant(PyObject* object, Category highest) {
  Ref number;
  if (!is_tensor(object))
    number = as_number(object);
  else if (Tensor* tensor = as_tensor(object); !is_differentiated(tensor) && !is_batched(tensor))
    if (!tensor->ndim() || (tensor->numel == 1 && highest == Category::Integer))
      if (tensor->dtype->category <= highest) number = item_of(tensor);
  return number && dtype_of_number(number)->category <= highest ? number : nullptr;
}

Ref as_integer(PyObject* object) {
  Ref number = PyLong_CheckExact(object) ? share(object) : as_constant(object, Category::Integer);
  return number && !PyBool_Check(number) ? number : nullptr;
}

Ref as_integers(PyObject* object) {
  if (!is_list_or_tuple(object)) {
    const Ref single = as_integer(object);
    return single ? pack(single) : nullptr;
  }
  const Ref given = PyTuple_Check(object) ? share(object) : own(PyList_AsTuple(object));
  if (std::ranges::all_of(items_of(given), [](PyObject* item) { return PyLong_CheckExact(item); })) return given;
  bool fits = true;
  const Ref converted = tuple_of(Py_SIZE(given.get()), [&](int64_t i) {
    Ref integer = as_integer(items_of(given)[i]);
    fits &= !!integer;
    return integer ? integer : none();
  });
  return fits ? converted : nullptr;
}

Ref as_choice(const Parameter& parameter, PyObject* value) {
  if (!PyUnicode_Check(value)) return nullptr;
  for (PyObject* choice : items_of(parameter.detail))
    if (choice == value || !PyUnicode_Compare(choice, value)) return share(choice);
  fail(parameter.name, " must be one of ", parameter.detail, ", got '", value, "'");
}

// What the body gets for a value that is not already in that form, or null if it does not fit.
Ref converted(const Parameter& parameter, PyObject* value) {
  switch (parameter.kind) {
    case Parameter::kOperand: return as_number(value);
    case Parameter::kScalar: return as_constant(value, Category::Complex);
    case Parameter::kInt: return as_integer(value);
    case Parameter::kBool: return is_tensor(value) ? nullptr : as_constant(value, Category::Bool);
    case Parameter::kChoice: return as_choice(parameter, value);
    case Parameter::kInts:
    case Parameter::kShape: return as_integers(value);
    case Parameter::kFloat: {
      const Ref number = as_constant(value, Category::Float);
      return number ? own(PyNumber_Float(number)) : nullptr;
    }
    case Parameter::kTensors: {
      if (!is_list_or_tuple(value)) return nullptr;
      Ref tuple = PyTuple_Check(value) ? share(value) : own(PyList_AsTuple(value));
      return std::ranges::all_of(items_of(tuple), is_tensor) ? tuple : nullptr;
    }
    case Parameter::kDevice:
      if (!PyUnicode_Check(value) && !PyLong_CheckExact(value)) return nullptr;
      value = own(PyObject_CallOneArg(reinterpret_cast<PyObject*>(device_type), value));  // devices are never freed
      return Py_IS_TYPE(value, device_type) ? share(value) : nullptr;
    default: {
      static Supplied dtype_for_python_type("dtype_for_python_type");
      if (parameter.detail.get() != reinterpret_cast<PyObject*>(dtype_type) || !PyType_Check(value)) return nullptr;
      Ref dtype = dtype_for_python_type(value);
      return Py_IS_TYPE(dtype.get(), dtype_type) ? dtype : nullptr;
    }
  }
}

inline bool fits_as_it_is(const Parameter& parameter, PyObject* value) {
  switch (parameter.kind) {
    case Parameter::kTensor:
    case Parameter::kMask: return is_tensor(value);
    case Parameter::kOperand: return Py_IS_TYPE(value, tensor_type) || is_plain_number(value) || is_tensor(value);
    case Parameter::kScalar: return is_plain_number(value);
    case Parameter::kInt: return PyLong_CheckExact(value);
    case Parameter::kFloat: return PyFloat_CheckExact(value);
    case Parameter::kBool: return PyBool_Check(value);
    case Parameter::kDevice: return Py_IS_TYPE(value, device_type);
    case Parameter::kInstance:
      return PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(parameter.detail.get()));
    default: return parameter.kind == Parameter::kAny;
  }
}

int find_parameter(const Operator* op, PyObject* keyword) {
  const auto position = [&](const auto& matches) {
    const auto found = std::ranges::find_if(op->parameters, matches, [](const Parameter& p) { return p.name.get(); });
    return found == op->parameters.end() ? -1 : static_cast<int>(found - op->parameters.begin());
  };
  if (const int i = position([&](PyObject* name) { return name == keyword; }); i >= 0) return i;
  if (const int i = position([&](PyObject* name) { return !PyUnicode_Compare(name, keyword); }); i >= 0) return i;
  static const char* const other_names[][2] = {{"axis", "dim"},  {"keepdims", "keepdim"}, {"x", "input"},
                                               {"a", "input"},   {"x1", "input"},         {"x2", "other"},
                                               {"from", "from_"}};
  for (const auto& names : other_names)
    if (!PyUnicode_CompareWithASCIIString(keyword, names[0]))
      return position([&](PyObject* name) { return !PyUnicode_CompareWithASCIIString(name, names[1]); });
  return -1;
}

// Takes `out=` or `inplace=`, which say where the result goes and which the body never sees.
Mismatch take_destination(Call& call, Function::Form form, PyObject* name, PyObject* value) {
  if (form == Function::kWithInPlaceFlag) {
    call.in_place = check_status(PyObject_IsTrue(value));
  } else if (value != Py_None) {
    PyObject* out = PyList_Check(value) ? call.temporaries.push_back(own(PyList_AsTuple(value))).get() : value;
    if (!std::ranges::all_of(results_in(out), is_tensor)) return {"type", name, value};
    call.destination = out;
  }
  return {};
}

inline Mismatch parse(Call& call, Function::Form form, PyObject* const* args, int64_t count, PyObject* keywords) {
  const Operator* op = call.op;
  const int total = op->parameters.size(), positional = op->positional_count;
  PyObject* const* keyword_values = args + count;
  call.in_place = form == Function::kInPlace;
  Ref gathered;
  if (count > positional) {
    if (positional && op->parameters[positional - 1].kind == Parameter::kShape)
      gathered = tuple_of(count - positional + 1, [&](int64_t i) { return share(args[positional - 1 + i]); });
    else if (form == Function::kWithInPlaceFlag && count == positional + 1)
      take_destination(call, form, Py_None, args[positional]);
    else
      return {"too many"};
    count = positional;
  }
  for (int i = 0; i < total; ++i) call.args[i] = i < count ? args[i] : nullptr;
  if (gathered) call.replace(positional - 1, std::move(gathered));

  for (int k = 0; keywords && k < Py_SIZE(keywords); ++k) {
    PyObject* keyword = items_of(keywords)[k];
    if (const int i = find_parameter(op, keyword); i >= 0) {
      if (std::exchange(call.args[i], keyword_values[k])) return {"twice", keyword};
    } else if (form >= Function::kWithOut &&
               !PyUnicode_CompareWithASCIIString(keyword, form == Function::kWithOut ? "out" : "inplace")) {
      if (const Mismatch mismatch = take_destination(call, form, keyword, keyword_values[k]); mismatch.reason)
        return mismatch;
    } else {
      return {"unknown", keyword};
    }
  }

  for (int i = 0; i < total; ++i) {
    const Parameter& parameter = op->parameters[i];
    PyObject* value = call.args[i];
    if (!value) {
      if (!(call.args[i] = parameter.fallback)) return {"missing", parameter.name};
    } else if (!fits_as_it_is(parameter, value) && !(value == Py_None && parameter.optional)) {
      Ref replacement = converted(parameter, value);
      if (!replacement) return {"type", parameter.name, value};
      call.replace(i, std::move(replacement));
    }
  }
  if (call.in_place) {
    if (!total || !is_tensor(call.args[0])) return {"type", total ? op->parameters[0].name.get() : Py_None, *call.args};
    call.destination = call.args[0];
  }
  return {};
}

// A factory makes its result with the dtype, and by default on the device, of its `out=` tensor.
void take_options_from(Call& call, Tensor* out) {
  PyObject** options = call.args + call.op->parameters.size() - 5;
  require(options[0] == Py_None || options[0] == out->dtype, "out= has dtype ", out->dtype, ", not ", options[0]);
  options[0] = out->dtype;
  if (options[2] == Py_None) options[2] = out->device();
}

// Runs `body` as one call in the journal. A call is `resumed` if a layer's handler made it, to go on.
template <class Body>
[[gnu::cold, gnu::noinline]] Ref in_journal(const Call& call, std::span<PyObject* const> args, bool resumed,
                                            const Body& body) {
  journal::attend();
  const auto form = call.in_place ? Function::kInPlace : call.destination ? Function::kWithOut : Function::kPlain;
  journal::Span span(journal::kCall, call.op, int(form), resumed, journal::AllDescribed{args});
  Ref result = body();
  span.end(journal::Described{result});
  return result;
}

inline Ref enter(Call& call, Layers layers, bool resumed) {
  if (!journal::first) return dispatch(call, layers);
  return in_journal(call, {call.args, call.op->parameters.size()}, resumed,
                    [&call, layers] { return dispatch(call, layers); });
}

// A composite that takes *args gets them unparsed.
Ref run_unparsed(Operator* op, PyObject* const* args, size_t count, PyObject* keywords) {
  const auto body = [&] { return vectorcall(op->body, args, count, keywords); };
  return journal::first ? in_journal(Call(op, thread_state), {args, count}, false, body) : body();
}

inline Ref run(Call& call, Layers layers) {
  const Operator* op = call.op;
  if (op->takes_requires_grad && call.destination && is_tensor(call.destination))
    take_options_from(call, as_tensor(call.destination));
  // A factory that has no tensor to take after goes to the thread's default device.
  if (op->takes_requires_grad && call.thread.default_device && !call.thread.in_rule() && op->tensor_parameters.empty())
    if (PyObject*& device = call.args[op->parameters.size() - 3]; device == Py_None)
      device = call.thread.default_device;
  if (op->takes_requires_grad)
    if (PyObject* layout = call.args[op->parameters.size() - 4]; layout != Py_None && layout != strided_layout)
      layers |= kLayouts;
  Ref result = enter(call, layers, false);
  static Supplied pin_storage("pin_storage");
  if (op->takes_requires_grad && call.args[op->parameters.size() - 2] == Py_True) pin_storage(result);
  if (op->takes_requires_grad && call.args[op->parameters.size() - 1] == Py_True)
    check_status(PyObject_SetAttrString(result, "requires_grad", Py_True));
  if (!op->result_type || !PyTuple_Check(result)) return result;
  return tuple_of(
      Py_SIZE(result.get()), [&](int i) { return share(items_of(result)[i]); },
      reinterpret_cast<PyTypeObject*>(op->result_type.get()));
}

[[noreturn, gnu::cold]] void fail_to_match(Function* function, PyObject* const* args, int64_t count,
                                           PyObject* keywords) {
  static Supplied describe_mismatch("describe_mismatch");
  const Ref reasons = tuple_of(function->overloads.size(), [&](int i) {
    Call call(function->overloads[i].op, thread_state);
    const Mismatch mismatch = parse(call, function->overloads[i].form, args, count, keywords);
    return pack(call.op->declaration, own(PyUnicode_FromString(mismatch.reason ? mismatch.reason : "changed")),
                mismatch.name, mismatch.value);
  });
  const Ref values = tuple_of(count + (keywords ? Py_SIZE(keywords) : 0), [&](int64_t i) { return share(args[i]); });
  fail<ErrorKind::Type>(describe_mismatch(reasons, values, keywords ? keywords : Py_None));
}

// Puts the function's name in front of the message of the exception that is set.
[[gnu::cold]] void name_error(PyObject* function) {
  static Supplied add_name("name_error");
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(guarded([&] { return add_name(value, function); }));
  PyErr_Restore(type, value, traceback);
}

// Some functions get their overloads at first use.
Supplied declare_overloads("declare_overloads");

}  // namespace

PyObject* call_function(PyObject* self, PyObject* const* args, size_t flagged_count, PyObject* keywords) {
  Function* function = static_cast<Function*>(self);
  const int64_t count = PyVectorcall_NARGS(flagged_count);
  PyObject* result = guarded([&] {
    ThreadState& thread = thread_state;
    const auto overridden = [&] { return call_overrides(function, args, count, keywords); };
    const auto any_overrides = [&] {
      return has_overrides({args, size_t(count + (keywords ? Py_SIZE(keywords) : 0))});
    };
    if (active_layers(0, thread) & kFunctionModes) return overridden();
    // Only the count says whether there are more: another thread may have been the one to declare them.
    const auto has_overload = [&](size_t i) {
      return i < function->overloads.size() || (declare_overloads(self), i < function->overloads.size());
    };
    for (size_t i = 0; has_overload(i); ++i) {
      const auto [op, form] = function->overloads[i];
      op->prepare();
      if (op->positional_count < 0) return any_overrides() ? overridden() : run_unparsed(op, args, count, keywords);
      Call call(op, thread);
      if (parse(call, form, args, count, keywords).reason) continue;
      const Layers layers = layers_for(call);
      return layers & kOverrides ? overridden() : run(call, layers);
    }
    if (any_overrides()) return overridden();  // an object of any class may stand in for a tensor
    fail_to_match(function, args, count, keywords);
  });
  if (!result) name_error(function);
  return result;
}

Ref call_operator(Operator* op, PyObject* args, PyObject* destination, bool in_place) {
  op->prepare();
  require<ErrorKind::Type>(PyTuple_Check(args) && items_of(args).size() == op->parameters.size(),
                           "expected a tuple with a value for each parameter");
  Call call(op, thread_state);
  Mismatch mismatch = parse(call, in_place ? Function::kInPlace : Function::kPlain, items_of(args).data(),
                            op->positional_count, op->all_keyword_names);
  if (!mismatch.reason && !in_place) mismatch = take_destination(call, Function::kWithOut, Py_None, destination);
  require<ErrorKind::Type>(!mismatch.reason, "the argument ", mismatch.name, " does not fit its parameter");
  return enter(call, layers_for(call) & ~(kFunctionModes | kOverrides), true);
}

Operator* first_operator(PyObject* function) {
  if (static_cast<Function*>(function)->overloads.empty()) declare_overloads(function);
  Operator* op = static_cast<Function*>(function)->overloads.at(0).op;
  op->prepare();
  return op;
}

Ref as_number(PyObject* object) {
  static Supplied plain_number("plain_number");
  if (is_plain_number(object)) return share(object);
  const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
  if (!methods || !(methods->nb_float || methods->nb_index || PyComplex_Check(object)) || is_tensor(object))
    return nullptr;
  Ref number = plain_number(object);
  return is_plain_number(number) ? number : nullptr;
}

Ref item_of(Tensor* tensor) {
  static Supplied readable("readable");
  require(tensor->numel == 1, "a tensor with ", tensor->numel, " elements cannot be converted to a number");
  if (tensor->is_plain()) return load_number(tensor->read(), tensor->dtype->type());
  return item_of(tensor_from(readable, tensor));
}

}  // namespace rushlight
