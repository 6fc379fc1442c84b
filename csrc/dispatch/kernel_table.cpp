#include "dispatch/kernel_table.h"

#include <dlfcn.h>

#include <algorithm>

#include "core/promotion.h"
#include "dispatch/dispatch.h"
#include "dispatch/fusion.h"

namespace rushlight {
namespace {

PyObject* call_from_python(PyObject* kernel, PyObject* const* args, size_t count, PyObject* keywords) {
  return guarded([&] {
    require<ErrorKind::Type>(!keywords, "a kernel takes no keyword arguments");
    if (journal::first && !thread_state.in_rule()) journal::attend();
    static_cast<Kernel*>(kernel)->call({args, static_cast<size_t>(PyVectorcall_NARGS(count))});
    return none();
  });
}

bool meets(const Tensor* tensor, const Requirement& requirement) {
  if (tensor->has_bits()) return false;
  if (requirement.kind == Requirement::kRaw) return true;
  if (tensor->dtype->type() != requirement.type) return false;
  const uintptr_t alignment = std::min(tensor->dtype->item_size, 8);
  if (reinterpret_cast<uintptr_t>(tensor->storage->address) & (alignment - 1)) return false;
  return requirement.kind == Requirement::kStrided || tensor->contiguous;
}

// Note [Staging]: a tensor that is not as a body requires goes through a contiguous copy of the required type. That one
// mechanism gives every hand-written kernel its halves, narrow integers, strides and unaligned data.
TensorRef stage(Tensor* tensor, const Requirement& requirement) {
  DType* dtype = requirement.kind == Requirement::kRaw ? tensor->dtype : dtype_of(requirement.type);
  TensorRef staged = empty(tensor->sizes, dtype, cpu_device);
  const Scoped off(thread_state.layers_off, kOffInRules);
  ops::copy_(staged, tensor);
  return staged;
}

void call_compiled(const Cell& cell, std::span<PyObject* const> args, int64_t work) {
  const std::span<const Requirement> requirements = cell.function.requirements;
  require<ErrorKind::Type>(args.size() == requirements.size() && args.size() <= kMaxParameters, "the kernel ",
                           cell.kernel, " takes ", requirements.size(), " arguments, got ", args.size());
  Tensor* tensors[kMaxParameters];
  Argument arguments[kMaxParameters];
  SmallVector<TensorRef, 4> staged;
  std::vector<Dims> lists;
  for (size_t i = 0; i < args.size(); ++i) {
    tensors[i] = nullptr;
    if (requirements[i].kind == Requirement::kNumber) {
      arguments[i].scalar = to_scalar(args[i]);
    } else if (requirements[i].kind == Requirement::kIntegers) {
      lists.reserve(args.size());
      const Dims& list = lists.emplace_back(to_dims(own(PySequence_Tuple(args[i]))));
      arguments[i].operand = {nullptr, list.data(), nullptr, list.size()};
    } else if (args[i] == Py_None) {
      arguments[i].operand = {};
    } else {
      require<ErrorKind::Type>(is_tensor(args[i]), "the kernel ", cell.kernel, " takes a tensor as argument ", i);
      tensors[i] = as_tensor(args[i]);
      if (!meets(tensors[i], requirements[i])) tensors[i] = staged.push_back(stage(tensors[i], requirements[i]));
    }
  }
  Launch launch(cell, cell.keeps_gil ? 0 : work);
  for (size_t i = 0; i < args.size(); ++i)
    if (tensors[i]) arguments[i].operand = launch.operand(tensors[i], requirements[i].written);
  launch.run([&] { cell.function.call(cell.function.function, arguments); });

  if (staged.empty()) return;
  const Scoped off(thread_state.layers_off, kOffInRules);
  for (size_t i = 0; i < args.size(); ++i)
    if (tensors[i] && tensors[i] != args[i] && requirements[i].written) ops::copy_(args[i], tensors[i]);
}

template <class Entry>
Entry* entry_of(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, name) : nullptr;
  if (!entry) fail("cannot load compiled kernels: ", dlerror());
  return reinterpret_cast<Entry*>(entry);
}

bool defers_copy(Tensor* to, PyObject* from) {
  // The thread's state costs more to reach than these do.
  if (to->numel < least_deferred && !(is_tensor(from) && as_tensor(from)->storage->producer)) return false;
  return is_worth_deferring(to->numel, {&from, 1}, thread_state) && defer(nullptr, to->dtype, to, {&from, 1});
}

}  // namespace

void Kernel::call_elsewhere(Device* device, Layout* layout, DType* dtype, std::span<PyObject* const> args) {
  static Supplied call_python_cell("call_python_cell"), direct_cell("direct_cell");
  if (device == meta_device) return;
  const Scoped off(thread_state.layers_off, kOffInRules);
  const Scoped outside(thread_state.rule_call, nullptr);
  // The usual call on a device needs none of Python's checks: tensors of built-in dtypes, there or else CPU numbers.
  bool usual = device != cpu_device && layout == strided_layout && dtype->is_builtin() && !journal::first,
       mixed = false;
  for (PyObject* argument : args) {
    if (!is_tensor(argument)) continue;
    const Tensor* tensor = as_tensor(argument);
    mixed |= tensor->device() != device;
    usual &= tensor->dtype->is_builtin() &&
             (tensor->device() == device || (tensor->device() == cpu_device && !tensor->ndim()));
  }
  if (const Ref cell = usual ? direct_cell(this, device, dtype, py_bool(mixed)) : none(); cell.get() != Py_None)
    return void(rushlight::vectorcall(cell, args.data(), args.size()));
  const journal::Span span(journal::kKernel, name, dtype, device, layout);
  call_python_cell(this, device, layout, dtype, tuple_of(args.size(), [&](int i) { return share(args[i]); }));
}

void Kernel::call(std::span<PyObject* const> args) {
  const Tensor* first = nullptr;
  int64_t work = 0;
  for (PyObject* argument : args) {
    if (!is_tensor(argument)) continue;
    const Tensor* tensor = as_tensor(argument);
    if (!first) first = tensor;
    // On another device some state may stay on the CPU, and Python does the checking.
    require(tensor->device() == cpu_device || first->device() != cpu_device,
            "expected all tensors to be on the same device, got ", first->device(), " and ", tensor->device());
    work = std::max(work, tensor->numel);
  }
  require<ErrorKind::Type>(first, "a kernel needs a tensor among its arguments");
  const Cell* cell = compiled(first->device(), first->layout, first->dtype);
  if (!cell) return call_elsewhere(first->device(), first->layout, first->dtype, args);
  require<ErrorKind::Type>(cell->function.call, "a formula's kernel is called through its operator");
  call_compiled(*cell, args, work);
}

Kernel* find_kernel(PyObject* name) {
  if (PyObject* known = PyDict_GetItem(kernel_table, name)) return static_cast<Kernel*>(known);
  Owned<Kernel> kernel = construct<Kernel>(kernel_type->tp_alloc(kernel_type, 0));
  kernel->vectorcall = call_from_python;
  kernel->name = share(name);
  check_status(PyDict_SetItem(kernel_table, name, kernel));
  return kernel.release();  // rows are never freed
}

Kernel* find_kernel(const char* name) { return find_kernel(own(PyUnicode_InternFromString(name)).get()); }

void load_cpu_backend(const char* path) {
  require(!cpu_backend, "the CPU back end is already loaded");
  cpu_backend = entry_of<const Backend*()>(path, "rushlight_backend")();
  take_threads_used = entry_of<int()>(path, "rushlight_take_threads_used");
  for (const Cell& cell : *cpu_backend->cells) {
    const Cell*& slot = find_kernel(cell.kernel)->cpu[static_cast<int>(cell.type)];
    require(!slot, "two kernels are named ", cell.kernel);
    slot = &cell;
  }
}

Ref load_kernels(const char* path, PyObject* prefix) {
  Ref loaded = own(PyDict_New());
  for (const Cell& cell : *entry_of<const std::vector<Cell>*(const Backend*)>(path, "rushlight_kernels")(cpu_backend)) {
    const Ref row = own(PyUnicode_FromFormat("%S%s", prefix, cell.kernel));
    // Those who hold an earlier row of this name keep its code.
    if (!PyDict_GetItemString(loaded, cell.kernel) && PyDict_GetItem(kernel_table, row))
      check_status(PyDict_DelItem(kernel_table, row));
    Kernel* kernel = find_kernel(row);
    kernel->cpu[static_cast<int>(cell.type)] = &cell;
    check_status(PyDict_SetItemString(loaded, cell.kernel, kernel));
  }
  return loaded;
}

const Tensor* Launch::pin(const Tensor* tensor) {
  const Tensor* twin = twins_.push_back(twin_of(tensor));
  ++twin->storage->pins;
  return twin;
}

void copy_elements(Tensor* to, Tensor* from) {
  static Kernel* kernel = find_kernel("copy");
  require<ErrorKind::NotImplemented>(from->device() != meta_device || to->device() == meta_device,
                                     "cannot copy out of a meta tensor, which has no data");
  if (defers_copy(to, from)) return;
  const bool convertible = to->dtype == from->dtype || (to->dtype->is_builtin() && from->dtype->is_builtin());
  if (to->device() != cpu_device || from->device() != cpu_device || !convertible) {
    PyObject* const args[] = {to, from};
    DType* foreign = to->dtype->is_builtin() ? from->dtype : to->dtype;
    return kernel->call_elsewhere(to->device() == cpu_device ? from->device() : to->device(), to->layout, foreign,
                                  args);
  }
  Launch launch("copy", to->dtype->type(), to->numel);
  const Operand destination = launch.operand(to, true), source = launch.operand(from);
  launch.run([&] { cpu_backend->copy(destination, source); });
}

void fill_elements(Tensor* tensor, PyObject* number) {
  static Kernel* kernel = find_kernel("fill");
  if (tensor->device() != cpu_device || !tensor->dtype->is_builtin()) {
    PyObject* const args[] = {tensor, number};
    return kernel->call_elsewhere(tensor->device(), tensor->layout, tensor->dtype, args);
  }
  alignas(16) char element[16];
  store_scalar(element, tensor->dtype->type(), to_scalar_within(number, tensor->dtype));
  if (tensor->numel >= least_deferred && defers_copy(tensor, load_number(element, tensor->dtype->type()))) return;
  Launch launch("fill", tensor->dtype->type(), tensor->numel);
  const Operand destination = launch.operand(tensor, true);
  launch.run(
      [&] { cpu_backend->copy(destination, {element, nullptr, nullptr, 0, destination.item_size, destination.type}); });
}

}  // namespace rushlight
