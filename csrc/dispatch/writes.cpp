#include "dispatch/writes.h"

#include "core/promotion.h"
#include "dispatch/dispatch.h"

namespace rushlight {
namespace {

bool has_repeated_elements(const Tensor* tensor) {
  for (int dim = 0; !tensor->contiguous && dim < tensor->ndim(); ++dim)
    if (tensor->sizes[dim] > 1 && !tensor->strides[dim]) return true;
  return false;
}

void require_writable(const Tensor* tensor, const Call& call) {
  require_writable_metadata(tensor, call.thread);
  tensor->storage->require_writable();
  if (tensor->contiguous || call.op->fills) return;
  // Windows that merely overlap, as `unfold` makes them, may be written: a shared element is updated once for each.
  require(!has_repeated_elements(tensor),
          "cannot write to a tensor in which several elements share one address (sizes ", tensor->sizes, ", strides ",
          tensor->strides, "); clone it first");
}

uintptr_t start_of(const Storage* storage) { return reinterpret_cast<uintptr_t>(storage->address); }

// Of two tensors that share memory.
bool shows_same_elements(const Tensor* a, const Tensor* b) {
  const auto first = [](const Tensor* t) { return start_of(t->storage) + t->offset * t->dtype->item_size; };
  return first(a) == first(b) && a->dtype == b->dtype && a->sizes == b->sizes && a->strides == b->strides;
}

// Replaces by clones the tensor arguments for which `conflicts(tensor, parameter index)` holds.
template <class Test>
void clone_where(Call& call, const Test& conflicts) {
  for (int i : call.op->tensor_parameters) {
    PyObject* argument = call.args[i];
    if (is_tensor(argument)) {
      if (conflicts(call.tensor(i), i)) call.replace(i, ops::clone(argument));
    } else if (PyTuple_Check(argument)) {
      call.replace(i, tuple_of(Py_SIZE(argument), [&](int64_t k) {
                     PyObject* item = items_of(argument)[k];
                     return conflicts(as_tensor(item), i) ? ops::clone(item) : share(item);
                   }));
    }
  }
}

void protect_inputs(Call& call, Tensor* written) {
  const Scoped off(call.thread.layers_off, kOffInRules);
  clone_where(call, [&](Tensor* input, int i) {
    if ((call.in_place && i == 0) || !shares_memory(input, written)) return false;
    // A formula reads each element before it writes that same one.
    if (call.op->family == Family::kPointwise && shows_same_elements(input, written)) return false;
    // Only between dense tensors is the overlap certain: others may interleave.
    require(!call.op->refuses_overlap || !is_dense(*input) || !is_dense(*written),
            "an input shares memory with the tensor that is written to; clone it first");
    return true;
  });
}

void deliver_one(Tensor* result, Tensor* destination, const Call& call) {
  if (result == destination) return;
  require(result->dtype == destination->dtype || attribute(call.op->declaration, "refuses_cast").get() != Py_True,
          "expected a destination of dtype ", result->dtype, ", got ", destination->dtype);
  require(can_cast(result->dtype, destination->dtype), "a result of type ", result->dtype,
          " can't be cast to the destination's type, ", destination->dtype);
  require(result->device() == destination->device(), "expected all tensors to be on the same device, got ",
          result->device(), " and a destination on ", destination->device());
  if (result->sizes != destination->sizes) {
    require(!call.in_place, "a result of shape ", result->sizes, " does not fit in place into shape ",
            destination->sizes);
    if (call.op->refuses_overlap)
      call.for_each_tensor([&](Tensor* input, int) {
        require(input->storage != destination->storage, "cannot resize out=, which shares memory with an input");
      });
    if (destination->numel)
      check_status(
          PyErr_WarnEx(PyExc_UserWarning, "an out= tensor that had elements was resized to fit the result", 1));
    resize(destination, result->sizes, is_dense(*result) ? result->strides : contiguous_strides(result->sizes));
  }
  ops::copy_(destination, result);
}

}  // namespace

bool shares_memory(const Tensor* a, const Tensor* b) {
  while (a->inner) a = a->inner;
  while (b->inner) b = b->inner;
  const uintptr_t first = start_of(a->storage), second = start_of(b->storage);
  if (first >= second + b->storage->size || second >= first + a->storage->size) return false;
  // A deferred result has no address yet, and shares only with itself.
  const bool has_bytes = (first && second) || (a->storage == b->storage && a->storage->producer);
  if (!has_bytes || !a->numel || !b->numel || a->device() != b->device()) return false;
  return first + a->offset * a->dtype->item_size < second + bytes_needed(*b, b->dtype->item_size) &&
         second + b->offset * b->dtype->item_size < first + bytes_needed(*a, a->dtype->item_size);
}

void require_writable_metadata(const Tensor* tensor, const ThreadState& thread) {
  require(!tensor->inference || thread.inference,
          "an inference tensor cannot be updated in place outside inference mode; clone it first");
}

void fail_recorded_out() {
  fail("out= does not support automatic differentiation, but one of the arguments requires grad");
}

void clone_overwritten_arguments(Call& call) {
  Tensor* written = as_tensor(call.destination);
  clone_where(call, [&](Tensor* input, int) { return input == written || shares_memory(input, written); });
}

TensorRef output(const Call& call, const Dims& sizes, DType* dtype, Device* device) {
  if (call.destination && !call.in_place && is_tensor(call.destination)) {
    Tensor* out = as_tensor(call.destination);
    if (out->contiguous && out->dtype == dtype && out->device() == device && out->sizes == sizes) return share(out);
  }
  return empty(sizes, dtype, device);
}

void deliver(PyObject* result, Call& call) {
  const std::span<PyObject*> results = results_in(result), destinations = results_in(call.destination);
  require<ErrorKind::Type>(results.size() == destinations.size(), "expected ", results.size(),
                           " tensors for out=, got ", destinations.size());
  require<ErrorKind::Type>(PyTuple_Check(result) || !PyTuple_Check(call.destination),
                           "expected a tensor for out=, got a sequence");
  for (size_t i = 0; i < results.size(); ++i) {
    require<ErrorKind::Type>(is_tensor(results[i]), "this call's result is not a tensor, so it has no destination");
    deliver_one(as_tensor(results[i]), as_tensor(destinations[i]), call);
  }
}

Ref run_writing_rule(Call& call) {
  SmallVector<Tensor*, 8> written;
  if (call.op->mutates)
    call.for_each_tensor([&](Tensor* tensor, int i) {
      if (call.op->parameters[i].mutated) written.push_back(tensor);
    });
  for (Tensor* tensor : written) require_writable(tensor, call);
  if (call.destination) {
    for (PyObject* destination : results_in(call.destination)) {
      require_writable(written.push_back(as_tensor(destination)), call);
      protect_inputs(call, written.back());
    }
  }
  Ref result = call.op->rule(call);
  if (call.destination && result != call.destination) {
    const Scoped off(call.thread.layers_off, kOffInRules);
    deliver(result, call);
    result = share(call.destination);
  }
  for (Tensor* tensor : written) count_write(tensor, call.thread);
  return result;
}

}  // namespace rushlight
