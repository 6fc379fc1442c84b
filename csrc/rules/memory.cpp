// The native rules that make, fill, copy and join tensors.
#include <algorithm>

#include "core/promotion.h"
#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"
#include "dispatch/writes.h"
#include "rules/options.h"

namespace rushlight {
namespace {

TensorRef filled(TensorRef out, PyObject* value) {
  fill_elements(out, value);
  return out;
}

TensorRef sized(Call& call, PyObject* sizes, DType* fallback_dtype, Device* fallback_device = cpu_device) {
  const Options options(call, fallback_dtype, fallback_device);
  return output(call, to_dims(sizes), options.dtype, options.device);
}

TensorRef new_of(Call& call) { return sized(call, call.args[1], call.tensor(0)->dtype, call.tensor(0)->device()); }

TensorRef like(Call& call, PyObject* format) {
  const Tensor* model = call.tensor(0);
  const Options options(call, model->dtype, model->device());
  return empty_like(model, options.dtype, options.device, tag_or(format, preserve_format));
}

RL_RULE(zeros) { return filled(sized(call, call.args[0], default_dtype), Py_False); }
RL_RULE(ones) { return filled(sized(call, call.args[0], default_dtype), Py_True); }
RL_RULE(full) { return filled(sized(call, call.args[0], dtype_of_number(call.args[1])), call.args[1]); }
RL_RULE(new_empty) { return new_of(call); }
RL_RULE(new_zeros) { return filled(new_of(call), Py_False); }
RL_RULE(new_ones) { return filled(new_of(call), Py_True); }
RL_RULE(new_full) { return filled(new_of(call), call.args[2]); }
RL_RULE(empty_like) { return like(call, call.args[1]); }
RL_RULE(zeros_like) { return filled(like(call, call.args[1]), Py_False); }
RL_RULE(ones_like) { return filled(like(call, call.args[1]), Py_True); }
RL_RULE(full_like) { return filled(like(call, call.args[2]), call.args[1]); }

RL_RULE(empty) {
  const Options options(call, default_dtype);
  const Dims sizes = to_dims(call.args[0]);
  if (call.args[1] == Py_None) return output(call, sizes, options.dtype, options.device);
  checked_numel(sizes);
  return empty_strided(sizes, strides_in_format(sizes, static_cast<MemoryFormat*>(call.args[1])), options.dtype,
                       options.device);
}

RL_RULE(empty_strided) {
  const Options options(call, default_dtype);
  return empty_strided(to_dims(call.args[0]), to_dims(call.args[1]), options.dtype, options.device);
}

TensorRef overwritten(const Call& call) {
  Tensor* input = call.tensor(0);
  return call.in_place ? share(input) : empty_like(input, input->dtype, input->device());
}

RL_RULE(fill) { return filled(overwritten(call), call.args[1]); }
RL_RULE(zero) { return filled(overwritten(call), Py_False); }

RL_RULE(copy) {
  TensorRef out = overwritten(call);
  if (!is_tensor(call.args[1])) return filled(out, call.args[1]);
  Tensor* source = call.tensor(1);
  require(broadcasts_to(source->sizes, out->sizes), "the source's shape ", source->sizes,
          " must match, or broadcast to, the destination's shape ", out->sizes);
  if (source->dtype->category == Category::Complex && out->dtype->category != Category::Complex &&
      out->dtype->category != Category::Bool)
    check_status(PyErr_WarnEx(PyExc_UserWarning, "casting complex values to real discards the imaginary part", 1));
  static Supplied start_copy("start_copy");
  if (call.args[2] == Py_True && out->device() != source->device() && out->device() != meta_device &&
      source->device() != meta_device) {
    const Scoped off(call.thread.layers_off, kOffInRules);
    if (start_copy(out, source).get() == Py_True) return out;
  }
  copy_elements(out, source);
  return out;
}

RL_RULE(clone) {
  Tensor* input = call.tensor(0);
  TensorRef out = empty_like(input, input->dtype, input->device(), tag_or(call.args[1], preserve_format));
  copy_elements(out, input);
  return out;
}

RL_RULE(contiguous) {
  static const Ref& keyword = *new Ref(pack(own(PyUnicode_InternFromString("memory_format"))));
  Tensor* input = call.tensor(0);
  MemoryFormat* format = tag_or(call.args[1], contiguous_format);
  if (format == contiguous_format ? input->contiguous : is_contiguous(*input, format)) return share(input);
  require(format != preserve_format, "preserve_format cannot make a tensor contiguous");
  PyObject* const args[] = {input, format};
  return vectorcall(ops::clone.get(), args, 1, keyword);
}

// The channels-last format that all of the tensors are laid out in, or else the contiguous one.
MemoryFormat* shared_format(std::span<PyObject*> tensors, int ndim) {
  if (ndim != 4 && ndim != 5) return contiguous_format;
  MemoryFormat* format = ndim == 4 ? channels_last : channels_last_3d;
  const auto follows = [&](PyObject* item) { return suggests_channels_last(*as_tensor(item)); };
  return std::ranges::all_of(tensors, follows) ? format : contiguous_format;
}

RL_RULE(cat) {
  const std::span<PyObject*> parts = items_of(call.args[0]);
  require<ErrorKind::Value>(!parts.empty(), "expected a non-empty list of tensors");
  // A tensor of shape (0,) is passed over, whatever the others' shapes.
  const auto counts = [](PyObject* part) { return as_tensor(part)->ndim() != 1 || as_tensor(part)->numel; };
  const auto found = std::ranges::find_if(parts, counts);
  const Tensor* model = as_tensor(found == parts.end() ? parts[0] : *found);
  const int dim = found == parts.end() ? 0 : wrap_dim(call.integer(1), model->ndim());
  DType* dtype = model->dtype;
  Dims sizes = model->sizes;
  int64_t total = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor* part = as_tensor(parts[i]);
    require(part->ndim(), "the tensor at position ", i, " has no dimensions, so it cannot be concatenated");
    require(part->device() == model->device(), "expected all tensors to be on the same device, got ", model->device(),
            " and ", part->device());
    dtype = promote_types(dtype, part->dtype);
    if (!counts(parts[i])) continue;
    if (part->ndim() == sizes.size()) sizes[dim] = part->sizes[dim];
    require(part->sizes == sizes, "sizes must match except in dimension ", dim, ", got ", model->sizes,
            " and, at position ", i, ", ", part->sizes);
    require(!__builtin_add_overflow(total, sizes[dim], &total), "the result's size overflows 64 bits");
  }
  sizes[dim] = total;
  MemoryFormat* format = shared_format(parts, sizes.size());
  TensorRef out = format == contiguous_format
                      ? output(call, sizes, dtype, model->device())
                      : empty_strided(sizes, strides_in_format(sizes, format), dtype, model->device());
  const TensorRef window = twin_of(out);
  for (PyObject* item : parts) {
    Tensor* part = as_tensor(item);
    if (!part->numel) continue;
    require(part->ndim() == sizes.size() && (total -= part->sizes[dim]) >= 0, "a tensor was resized during the call");
    window->sizes[dim] = part->sizes[dim];
    window->measure();
    copy_elements(window, part);
    window->offset += window->sizes[dim] * window->strides[dim];
  }
  return out;
}

RL_RULE(stack) {
  static Supplied unsqueeze("unsqueeze"), cat("cat");
  const std::span<PyObject*> parts = items_of(call.args[0]);
  require(!parts.empty(), "expected at least one tensor");
  Dims sizes = as_tensor(parts[0])->sizes;
  for (PyObject* part : parts)
    require(as_tensor(part)->sizes == sizes, "expected every tensor to have shape ", sizes, ", got ",
            as_tensor(part)->sizes);
  const int dim = wrap_dim(call.integer(1), sizes.size() + 1);
  const Scoped off(call.thread.layers_off, kOffInRules);
  if (dim == sizes.size())
    return cat(tuple_of(parts.size(), [&](int64_t i) { return unsqueeze(parts[i], call.args[1]); }), call.args[1]);
  sizes.insert(dim, parts.size());
  return ops::view(cat(call.args[0], py_int(dim)), tuple_of_ints(sizes));
}

}  // namespace
}  // namespace rushlight
