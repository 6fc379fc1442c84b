// The modes of one thread.
#pragma once

#include "core/object.h"

namespace rushlight {

// The dispatcher's layers as bits, in the order in which they see a call.
using Layers = uint32_t;
enum Layer : Layers {
  kFunctionModes = 1,  // this and the next see a public call as it was written, so the boundary runs them
  kOverrides = 2,
  kAutocast = 4,
  kLayouts = 8,      // runs a layout's cells, whose operators autograd then records; it is never off
  kTransforms = 16,  // `vmap`, forward mode, and the `grad` of `func`
  kAutograd = 32,
  kResolve = 64,  // materialises conjugated and negated views; rules leave it on
  kObservers = 128,
  kFusion = 1 << 15,  // below the rules, which consult it themselves: see dispatch/fusion.h
};
constexpr int kLayerCount = 8;
constexpr Layers kOffInRules = ~Layers(kLayouts | kResolve);

struct Call;
struct Device;

struct ThreadState {
  bool records() const { return grad_enabled && !inference && !(layers_off & kAutograd); }
  bool in_rule() const { return layers_off == kOffInRules; }

  Layers layers_on = 0;
  Layers layers_off = 0;
  bool grad_enabled = true;
  bool inference = false;
  bool has_deferred = false;               // since the fusion layer came on
  bool keeps_gil = false;                  // while the GIL serves as the lock on a `.grad`
  Call* rule_call = nullptr;               // the innermost call whose Python rule is running
  PyObject* saved_tensor_hooks = nullptr;  // a (pack, unpack) pair, owned
  Device* default_device = nullptr;        // for factories; null for the CPU
  int64_t backward_pass = -1;              // the number of the innermost running pass
};

inline constinit thread_local ThreadState thread_state;

}  // namespace rushlight
