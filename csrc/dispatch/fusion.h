// The fusion layer. It lies between a rule and its kernel, so a call has passed every check, and its result has its
// geometry, before the work is put off. `rushlight/compiler` keeps that work, and does it when a storage asks.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

// Work on fewer elements than this gains less than deferring costs.
inline int64_t least_deferred = 1 << 17;

// Whether this thread defers a kernel over `work` elements. Small work joins what is already pending.
inline bool is_worth_deferring(int64_t work, std::span<PyObject* const> operands, const ThreadState& thread) {
  if (!(thread.layers_on & kFusion)) [[likely]]
    return false;
  if (work >= least_deferred) return true;
  for (PyObject* operand : operands)
    if (is_tensor(operand) && as_tensor(operand)->storage->producer) return true;
  return false;
}

// Offers the work of filling `out` with a formula's result in `dtype`, or with a copy of the one operand if `formula`
// is null. If it is declined, the caller runs its kernel.
bool defer(Operator* formula, DType* dtype, Tensor* out, std::span<PyObject* const> operands);

// Runs a body with the layer on. The outermost one then computes what is pending, even after an exception.
class Fusing {
 public:
  Fusing() : thread_(thread_state), outermost_(!(thread_.layers_on & kFusion)) { thread_.layers_on |= kFusion; }

  template <class Body>
  auto run(const Body& body) {
    decltype(body()) result;
    try {
      result = body();
    } catch (...) {
      fail_after_finishing();
    }
    finish();
    return result;
  }

 private:
  void finish();
  [[noreturn]] void fail_after_finishing();

  ThreadState& thread_;
  bool outermost_;
};

}  // namespace rushlight
