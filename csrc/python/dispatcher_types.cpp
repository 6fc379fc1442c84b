// The Python faces of operators, functions and kernels, and the helpers that rules call.
#include <bit>

#include "dispatch/boundary.h"
#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"
#include "dispatch/writes.h"
#include "python/binding.h"

namespace rushlight {
namespace {

// Operators and functions are never freed: nodes and the core's own calls point to them without counting.
Operator* new_operator(PyObject* declaration) {
  Operator* op = construct<Operator>(operator_type->tp_alloc(operator_type, 0)).release();
  op->declaration = share(declaration);
  return op;
}

Function* new_function(bool binds, PyObject* attributes) {
  require<ErrorKind::Type>(PyDict_CheckExact(attributes), "expected a dict of attributes");
  PyTypeObject* type = binds ? method_type : function_type;
  Function* made = construct<Function>(type->tp_alloc(type, 0)).release();
  made->vectorcall = call_function;
  made->dict = share(attributes);
  return made;
}

PyTypeObject* add_function_type(PyObject* module, const char* name, const char* doc, unsigned long flags,
                                descrgetfunc get) {
  const auto add_overload = [](Function* self, Operator* op, int form) {
    // Two threads may finish loading one function at once.
    for (const Function::Overload& overload : self->overloads)
      if (overload.op == op && overload.form == form) return;
    self->overloads.push_back({op, Function::Form(form & 3)});
  };
  const auto overloads = [](Function* self) {
    first_operator(self);
    return tuple_of(self->overloads.size(),
                    [&](int i) { return pack(self->overloads[i].op, py_int(self->overloads[i].form)); });
  };
  return add_type(module, {.name = name,
                           .doc = doc,
                           .size = sizeof(Function),
                           .flags = flags | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           .dict_offset = offsetof(Function, dict),
                           .weak_references_offset = offsetof(Function, weak_references),
                           .vectorcall_offset = offsetof(Function, vectorcall),
                           .slots = {slot(Py_tp_descr_get, get)},
                           .methods = {method("_add_overload", add_overload)},
                           .properties = {property("_overloads", overloads)}});
}

PyObject* output_for_rule(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    count += keywords ? Py_SIZE(keywords) : 0;
    require<ErrorKind::Type>(count == 3 || count == 4,
                             "output() takes a shape, a dtype, `like` and maybe a memory format");
    for (int k = 0; keywords && k < Py_SIZE(keywords); ++k) {
      static const char* const names[] = {"shape", "dtype", "like", "memory_format"};
      require<ErrorKind::Type>(
          !PyUnicode_CompareWithASCIIString(items_of(keywords)[k], names[count - Py_SIZE(keywords) + k]),
          "output() takes its keywords in the order of its parameters");
    }
    const Dims sizes = PyTuple_Check(args[0]) ? to_dims(args[0]) : from_python<Dims>(args[0]);
    DType* dtype = from_python<DType*>(args[1]);
    Device* device = is_tensor(args[2])   ? as_tensor(args[2])->device()
                     : args[2] == Py_None ? cpu_device
                                          : from_python<Device*>(args[2]);
    if (device->id == cpu_device->id) device = cpu_device;
    if (count == 4 && args[3] != Py_None && args[3] != contiguous_format)
      return checked_numel(sizes),
             empty_strided(sizes, strides_in_format(sizes, from_python<MemoryFormat*>(args[3])), dtype, device);
    // Only a rule's first output may be the destination.
    Call* call = thread_state.rule_call;
    return call && !std::exchange(call->has_output, true) ? output(*call, sizes, dtype, device)
                                                          : empty(sizes, dtype, device);
  });
}

bool is_written_in_place(const Tensor* input) {
  const Call* call = thread_state.rule_call;
  return call && call->in_place && call->destination == input;
}

void set_layer_handler(Layers layer, PyObject* handler) {
  require<ErrorKind::Value>(std::has_single_bit(layer) && layer < 1 << kLayerCount && layer >= kAutocast &&
                                layer != kAutograd && layer != kTransforms,
                            "there is no such layer");
  Py_XSETREF(layer_handlers[std::countr_zero(layer)], handler == Py_None ? nullptr : Py_NewRef(handler));
}

const Backend& backend() {
  require(cpu_backend, "the CPU back end is not loaded");
  return *cpu_backend;
}

// The best instruction set that this processor and its operating system support: 0, 1 (AVX2) or 2 (AVX-512).
int instruction_set_level() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return 0;
  return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
              __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"));
#else
  return 0;
#endif
}

}  // namespace

void bind_dispatcher(PyObject* module) {
  const auto run = [](Operator* op, PyObject* args, PyObject* destination, bool in_place) {
    return call_operator(op, args, destination, in_place);
  };
  operator_type =
      add_type(module, {.name = "rushlight._core.Operator",
                        .doc = "One signature of an operator, as the dispatcher's layers see it.",
                        .size = sizeof(Operator),
                        .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        .methods = {method("run", run, "Dispatches `(args, destination, in_place)`.")},
                        .properties = {property("declaration", [](Operator* op) { return op->declaration; })}});
  // A function has `__get__` too, though it does not bind, so that `help` and `inspect` take it for a routine.
  function_type = add_function_type(module, "rushlight._core.Function", "An operator, as a function.", 0,
                                    [](PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); });
  method_type = add_function_type(module, "rushlight._core.Method", "An operator, as a method.",
                                  Py_TPFLAGS_METHOD_DESCRIPTOR, [](PyObject* self, PyObject* owner, PyObject*) {
                                    return owner && owner != Py_None ? PyMethod_New(self, owner) : Py_NewRef(self);
                                  });
  const auto cpu_dtypes = [](Kernel* kernel) {
    SmallVector<DType*, kBuiltinTypes> filled;
    for (DType* dtype : builtin_dtypes)
      if (kernel->cpu[dtype->id]) filled.push_back(dtype);
    return tuple_of(filled.size(), [&](int i) { return share(filled[i]); });
  };
  const auto written = [](Kernel* kernel) {
    Dims positions;
    for (const Cell* cell : kernel->cpu)
      for (int i = 0, known = positions.size(); cell && !known && i < std::ssize(cell->function.requirements); ++i)
        if (cell->function.requirements[i].written) positions.push_back(i);
    return positions;
  };
  kernel_type =
      add_type(module, {.name = "rushlight._core.Kernel",
                        .doc = "One row of the kernel table.",
                        .size = sizeof(Kernel),
                        .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        .vectorcall_offset = offsetof(Kernel, vectorcall),
                        .properties = {property("name", [](Kernel* kernel) { return kernel->name; }),
                                       property("written", written, "The arguments that a hand-written body changes."),
                                       property("cpu_dtypes", cpu_dtypes, "The dtypes that have a compiled body.")}});
  add_object(module, "kernel_table", kernel_table = own(PyDict_New()).release());
  add_functions(
      module,
      {
          function("new_operator", [](PyObject* declaration) { return new_operator(declaration); }),
          function("new_function", [](bool binds, PyObject* attributes) { return new_function(binds, attributes); }),
          function("find_kernel", [](const char* name) { return find_kernel(name); }),
          {"output", erase(output_for_rule), METH_FASTCALL | METH_KEYWORDS,
           "An uninitialised result for the running rule."},
          function(
              "updated",
              [](Tensor* input) { return is_written_in_place(input) ? Ref(share(input)) : ops::clone(input); },
              "`input` in an in-place call, and otherwise a clone."),
          function(
              "overwritten",
              [](Tensor* input) {
                return is_written_in_place(input) ? share(input) : empty_like(input, input->dtype, input->device());
              },
              "`input` in an in-place call, and otherwise an uninitialised tensor like it."),
          function(
              "wrap_dim", [](int64_t dim, int64_t ndim) { return wrap_dim(dim, ndim); },
              "Counts a dimension from the front."),
          function("broadcast_pair", [](Dims shape, Dims other) { return broadcast_with(shape, other), shape; }),
          function("set_layer_handler", [](Layers layer, PyObject* handler) { set_layer_handler(layer, handler); }),
          function("swap_layers_on",
                   [](Layers layers) {
                     return std::exchange(thread_state.layers_on,
                                          layers & (kFunctionModes | kAutocast | kTransforms | kObservers | kFusion));
                   }),
          function("swap_layers_off",
                   [](Layers layers) { return std::exchange(thread_state.layers_off, layers & kOffInRules); }),
          function("layers_on", [] { return thread_state.layers_on; }),
          function("layers_off", [] { return thread_state.layers_off; }),
          function("swap_default_device",
                   [](Device* device) {
                     return tag_or(
                         to_python(std::exchange(thread_state.default_device, device == cpu_device ? nullptr : device)),
                         cpu_device);
                   }),
          function("instruction_set_level", [] { return instruction_set_level(); }),
          function("load_cpu_backend",
                   [](PyObject* path) { load_cpu_backend(PyBytes_AsString(own(PyUnicode_EncodeFSDefault(path)))); }),
          function("load_kernels",
                   [](PyObject* path, PyObject* prefix) {
                     return load_kernels(PyBytes_AsString(own(PyUnicode_EncodeFSDefault(path))), prefix);
                   }),
          function(
              "get_num_threads", [] { return backend().thread_count(); }, "How many threads a kernel may use."),
          function("set_num_threads", [](int count) { backend().set_thread_count(count); }),
          function(
              "set_tiny_chunks", [](bool enabled) { backend().set_tiny_chunks(enabled); },
              "For tests: splits every loop among the threads."),
      });
}

}  // namespace rushlight
