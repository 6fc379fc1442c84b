// The one gate for writes: in-place calls, `out=` calls, and parameters that a primitive mutates.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

// Checks what the call will write to, runs its rule, delivers the result and counts the writes.
Ref run_writing_rule(Call& call);

// A rule's result: the call's destination if that already has the right form, or else a new tensor.
TensorRef output(const Call& call, const Dims& sizes, DType* dtype, Device* device);

// Copies a result into the call's destination, unless it was computed there. An `out=` tensor is resized to fit.
void deliver(PyObject* result, Call& call);

// Replaces each argument that shares memory with the destination by a clone, which autograd records.
void clone_overwritten_arguments(Call& call);

bool shares_memory(const Tensor* a, const Tensor* b);
void require_writable_metadata(const Tensor* tensor, const ThreadState& thread);
[[noreturn]] void fail_recorded_out();

// A rule's own writes are part of the one write that its caller counts.
inline void count_write(Tensor* tensor, const ThreadState& thread) {
  if (!thread.in_rule()) tensor->version.bump();
}

}  // namespace rushlight
