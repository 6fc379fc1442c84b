// The rules of the pointwise and reduction families.
#include <algorithm>

#include "core/promotion.h"
#include "dispatch/dispatch.h"
#include "dispatch/fusion.h"
#include "dispatch/kernel_table.h"
#include "dispatch/writes.h"

namespace rushlight {
namespace {

DType* apply_promotion(DType* dtype, Typing::Promote promote) {
  if (dtype->is_inexact()) return dtype;
  return promote == Typing::kToFloat ? default_dtype : promote == Typing::kWiden ? dtype_of(ScalarType::Int64) : dtype;
}

DType* result_dtype(DType* dtype, Typing::Result result) {
  switch (result) {
    case Typing::kSame: return dtype;
    case Typing::kBool: return dtype_of(ScalarType::Bool);
    case Typing::kReal: return real_dtype(dtype);
    default: return complex_dtype(dtype);
  }
}

void check_refusals(const Typing& typing, const DType* dtype) {
  if (!typing.refusals) return;
  PyObject* reason = items_of(typing.refusals)[static_cast<int>(dtype->category)];
  require(reason == Py_None, reason);
}

// Kernels that Python supplies get the output and then the call's own arguments.
void call_python_formula(Call& call, Tensor* out, DType* dtype) {
  SmallVector<PyObject*, 8> args{out};
  args.append(call.arguments());
  call.op->kernel->call_elsewhere(out->device(), out->layout, dtype, args);
}

// What the operands of a pointwise call have in common.
struct Survey {
  explicit Survey(const Call& call) {
    const Operator& op = *call.op;
    Promotion promotion;
    for (int i = 0; i < std::ssize(op.parameters); ++i) {
      const Parameter& parameter = op.parameters[i];
      PyObject* argument = call.args[i];
      if (parameter.kind > Parameter::kMask && (!parameter.weak || argument == Py_None)) continue;
      const bool number = parameter.kind > Parameter::kMask || !is_tensor(argument);
      DType* given = number ? dtype_of_number(argument) : as_tensor(argument)->dtype;
      if (!number) add(as_tensor(argument));
      if (parameter.kind == Parameter::kMask) {
        require(given->category == Category::Bool, parameter.name, " must be a bool tensor, got ", given);
        continue;
      }
      check_refusals(op.typing, given);
      if (!number && !dtype && op.typing.promote == Typing::kFirst) dtype = given;
      promotion.add(given, number                   ? Promotion::kNumber
                           : call.tensor(i)->ndim() ? Promotion::kDimensioned
                                                    : Promotion::kZeroDim);
    }
    if (!dtype) dtype = promotion.result();
    dtype = apply_promotion(dtype ? dtype : dtype_of(ScalarType::Bool), op.typing.promote);
  }

  Device* result_device() const { return device ? device : cpu_device; }

  void add(const Tensor* tensor) {
    if (tensors.empty())
      shape = tensor->sizes;
    else if (tensor->sizes != shape)
      broadcast_with(shape, tensor->sizes);
    tensors.push_back(tensor);
    contiguous &= tensor->contiguous;
    built_in &= tensor->dtype->is_builtin();
    // A CPU tensor with no dimensions may join tensors on any device.
    if (tensor->device() == cpu_device && !tensor->ndim()) return;
    require(!device || device == tensor->device(), "expected all tensors to be on the same device, got ", device,
            " and ", tensor->device());
    device = tensor->device();
  }

  SmallVector<const Geometry*, kMaxLoopOperands> tensors;
  Dims shape;
  DType* dtype = nullptr;
  Device* device = nullptr;
  bool contiguous = true, built_in = true;
};

// A new result gets its memory from `allocating`.
[[gnu::always_inline]] inline TensorRef pointwise_output(const Call& call, const Survey& survey, Device* allocating) {
  DType* dtype = result_dtype(survey.dtype, call.op->typing.result);
  if (call.destination && is_tensor(call.destination)) {
    Tensor* out = as_tensor(call.destination);
    // Truth values convert exactly, so the iterator may write them as any dtype.
    const bool fits = out->dtype == dtype || (dtype->category == Category::Bool && out->dtype->is_builtin());
    if (fits && out->device() == survey.result_device() && out->sizes == survey.shape) return share(out);
  }
  if (survey.contiguous) return empty(survey.shape, dtype, allocating);
  checked_numel(survey.shape);
  return empty_strided(survey.shape, strides_following(survey.shape, survey.tensors), dtype, allocating);
}

// A number as the formula should see it. It keeps its precision beside halves, except in a comparison.
Scalar operand_value(PyObject* number, DType* dtype, Typing::Result result) {
  const Scalar value = to_scalar(number);
  require<ErrorKind::Overflow>(dtype->is_inexact() || value.kind != Scalar::kFloat || !PyLong_Check(number),
                               "the integer ", number, " does not fit in 64 bits");
  if (result != Typing::kBool || dtype->item_size != 2 || !dtype->is_inexact()) return value;
  char rounded[2];
  store_scalar(rounded, dtype->type(), value);
  return to_scalar(load_number(rounded, dtype->type()));
}

Scalar parameter_value(const Parameter& parameter, PyObject* value, DType* dtype) {
  if (parameter.kind == Parameter::kChoice && value != Py_None) {
    const auto choices = items_of(parameter.detail);
    return {Scalar::kInteger, {std::ranges::find(choices, value) - choices.begin()}, 0};
  }
  if (parameter.kind != Parameter::kScalar || value == parameter.fallback || value == Py_None) return to_scalar(value);
  // A factor that would be truncated gives a wrong answer, not merely a rounded one.
  if (!dtype->is_inexact() && !PyLong_Check(value) && !PyUnicode_CompareWithASCIIString(parameter.name, "alpha"))
    fail("alpha must be an integer for tensors of type ", dtype, ", got ", value);
  return to_scalar_within(value, dtype);
}

// Most small calls can go straight to the loop: all operands are one aligned run of the loop's own type, or a number.
bool run_directly(const PointwiseBody& body, std::span<const Operand> operands, const Scalar* parameters,
                  int64_t count) {
  constexpr int64_t kBytes = 1024;
  alignas(64) char repeated[kBytes];
  char* pointers[kMaxLoopOperands];
  bool buffer_free = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    if (operand.type != body.types[i] || reinterpret_cast<uintptr_t>(operand.data) & (operand.item_size - 1))
      return false;
    pointers[i] = operand.data;
    if (operand.sizes || count == 1) continue;
    if (!std::exchange(buffer_free, false) || count * operand.item_size > kBytes) return false;
    // Every item size divides 16, and a number's buffer holds it that many times over.
    for (int64_t at = 0; at < count * operand.item_size; at += 16) std::memcpy(repeated + at, operand.data, 16);
    pointers[i] = repeated;
  }
  body.loop(pointers, parameters, count);
  return true;
}

// Whether a loop over a narrow integer can hold every argument. The one over int64 always can.
bool all_fit(const Call& call, DType* dtype) {
  return std::all_of(call.args, call.args + call.op->parameters.size(), [=](PyObject* argument) {
    if (is_tensor(argument))
      return as_tensor(argument)->dtype == dtype || as_tensor(argument)->dtype->category == Category::Bool;
    if (!PyLong_Check(argument)) return argument == Py_None;
    const double value = to_scalar(argument).to<double>();
    return dtype->item_size == 1 ? 0 <= value && value <= UINT8_MAX : std::abs(value) <= INT32_MAX;
  });
}

// Whether the fusion layer takes the call. A new `out` comes on the meta device, so that it has no memory.
bool defers(Call& call, Tensor* out, DType* dtype, Device* device) {
  if (!dtype->is_builtin() || !call.op->kernel->cpu[dtype->id]) return false;
  out->storage->device = device;
  return defer(call.op, dtype, out, call.arguments());
}

[[gnu::noinline]] TensorRef deferred_pointwise(Call& call, const Survey& survey) {
  if (!survey.dtype->is_builtin() || !is_worth_deferring(product(survey.shape), call.arguments(), call.thread))
    return nullptr;
  TensorRef out = pointwise_output(call, survey, meta_device);
  for (int i = 0; call.op->kernel->cpu[survey.dtype->id] && i < std::ssize(call.op->parameters); ++i) {
    if (call.op->parameters[i].kind > Parameter::kMask)
      parameter_value(call.op->parameters[i], call.args[i], survey.dtype);
    else if (!is_tensor(call.args[i]))
      operand_value(call.args[i], survey.dtype, call.op->typing.result);
  }
  return defers(call, out, survey.dtype, survey.result_device()) ? out : nullptr;
}

RL_RULE(pointwise) {
  const Operator& op = *call.op;
  const Survey survey(call);
  if (call.thread.layers_on & kFusion) [[unlikely]]
    if (TensorRef pending = deferred_pointwise(call, survey)) return pending;
  TensorRef out = pointwise_output(call, survey, survey.result_device());
  const Cell* cell = op.kernel->compiled(out->device(), out->layout, survey.dtype);
  if (!cell || !survey.built_in) [[unlikely]] {
    // Numbers are held to the same rules on every device.
    for (int i = 0; survey.dtype->is_builtin() && i < std::ssize(op.parameters); ++i)
      if (op.parameters[i].kind == Parameter::kScalar) parameter_value(op.parameters[i], call.args[i], survey.dtype);
    return call_python_formula(call, out, survey.dtype), out;
  }
  const ScalarType stored = survey.dtype->type();
  if ((stored == ScalarType::UInt8 || stored == ScalarType::Int32) && !all_fit(call, survey.dtype))
    cell = op.kernel->cpu[static_cast<int>(ScalarType::Int64)];

  const PointwiseBody& body = *cell->pointwise;
  Launch launch(*cell, out->numel);
  Operand operands[kMaxLoopOperands];
  Scalar parameters[kMaxParameters];
  alignas(16) char numbers[kMaxLoopOperands][16];
  size_t count = 0, parameter_count = 0;
  operands[count++] = launch.operand(out, true);
  // Not taken from the survey, since making the output can run a finaliser.
  bool plain = out->contiguous && out->numel <= 8192;
  require(std::ssize(op.tensor_parameters) == body.input_count &&
              std::ssize(op.parameters) == body.input_count + body.parameter_count,
          "the formula has changed since it was compiled; run `make build`");
  for (int i = 0; i < std::ssize(op.parameters); ++i) {
    if (op.parameters[i].kind > Parameter::kMask) {
      parameters[parameter_count++] = parameter_value(op.parameters[i], call.args[i], survey.dtype);
    } else if (is_tensor(call.args[i])) {
      operands[count++] = launch.operand(call.tensor(i));
      plain &= call.tensor(i)->contiguous && call.tensor(i)->numel == out->numel;
    } else {
      const ScalarType type = body.types[count];
      const Scalar value = operand_value(call.args[i], survey.dtype, op.typing.result);
      visit_type(type,
                 [&]<class T>() { std::fill_n(reinterpret_cast<T*>(numbers[count]), 16 / sizeof(T), value.to<T>()); });
      operands[count] = {numbers[count], nullptr, nullptr, 0, item_size(type), type};
      ++count;
    }
  }
  if (!plain || !run_directly(body, {operands, count}, parameters, out->numel))
    launch.run([&] { cpu_backend->pointwise(body, {operands, count}, parameters); });
  return out;
}

RL_RULE(reduction) {
  const Operator& op = *call.op;
  const Tensor* input = call.tensor(0);
  uint64_t folded = ~uint64_t(0);
  bool keepdim = false;
  DType* dtype = apply_promotion(input->dtype, op.typing.promote);
  for (int i = 1; i < std::ssize(op.parameters); ++i) {
    PyObject* argument = call.args[i];
    if (argument == Py_None && op.parameters[i].kind == Parameter::kInstance && call.destination &&
        is_tensor(call.destination))
      argument = as_tensor(call.destination)->dtype;
    if (argument == Py_None) continue;
    if (op.parameters[i].kind == Parameter::kBool)
      keepdim = argument == Py_True;
    else if (op.parameters[i].kind == Parameter::kInstance)
      dtype = static_cast<DType*>(argument);
    else if (Py_SIZE(argument))
      folded = dim_mask(to_dims(argument), input->ndim());
  }
  check_refusals(op.typing, dtype);

  Dims sizes, kept_sizes = input->sizes;
  for (int dim = 0; dim < input->ndim(); ++dim) {
    if (folded >> dim & 1) {
      if (op.typing.needs_elements && !input->sizes[dim]) {
        require(~folded, "cannot reduce a tensor that has no elements, unless `dim` names dimensions that do");
        fail<ErrorKind::Index>("cannot reduce over dimension ", dim, ", whose size is zero");
      }
      kept_sizes[dim] = 1;
    }
    if (keepdim || !(folded >> dim & 1)) sizes.push_back(kept_sizes[dim]);
  }
  if (is_worth_deferring(input->numel, {call.args, 1}, call.thread) && !call.destination) {
    TensorRef pending = empty(sizes, result_dtype(dtype, op.typing.result), meta_device);
    if (defers(call, pending, dtype, input->device())) return pending;
  }
  TensorRef out = output(call, sizes, result_dtype(dtype, op.typing.result), input->device());
  const Cell* cell = op.kernel->compiled(input->device(), input->layout, dtype);
  if (!cell || !input->dtype->is_builtin()) return call_python_formula(call, out, cell ? input->dtype : dtype), out;

  const Geometry kept{kept_sizes, contiguous_strides(kept_sizes)};
  Launch launch(*cell, input->numel);
  const Operand totals = launch.operand(out, kept, true), elements = launch.operand(input);
  launch.run([&] { cpu_backend->reduce(*cell->reduction, totals, elements); });
  return out;
}

}  // namespace
}  // namespace rushlight
