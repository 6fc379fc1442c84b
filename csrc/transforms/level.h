// The levels of function transforms, and how a tensor belongs to one.
//
// Note [Levels]: each running `vmap`, `grad` or `jvp` is a level, and one that was opened later sees a call sooner.
// A tensor of a batch or a reverse level is a wrapper round its `inner` tensor, which may be a wrapper of an earlier
// level. A batch wrapper hides the first dimension and has no elements of its own; a reverse wrapper has a history of
// its own. Forward mode needs no wrapper: the tensor lists its tangents, and their level is suspended while it passes a
// call on.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace rushlight {

struct Level : PyObject {
  enum Kind { kBatch, kReverse, kForward };

  // Whether this thread's calls come to it.
  bool is_active() const;

  Kind kind = kBatch;
  int64_t order = 0;
  int64_t size = 0;  // of a batch
  bool open = true;
  bool records_outside = true;  // whether grad mode was on when it was opened
  Ref rules;                    // for each operator, `rule(level, operator, args, in_place)`
  StorageRef hollow;            // what its batch wrappers have for a storage
  Ref raised;                   // a list of weak references to the tensors that `raise_to` made its wrappers
};

inline PyTypeObject* level_type;

// The levels that are passing a call on. They are only compared.
inline thread_local std::vector<const Level*> suspended_levels;
void resume(const Level* level);

TensorRef wrap(Level* level, Tensor* inner);

// Gives a wrapper the geometry of another inner tensor.
void rewrap(Tensor* wrapper, Tensor* inner);

// Makes a tensor a wrapper of a reverse level until that closes, so that a write to it can be recorded there.
void raise_to(Level* level, Tensor* tensor);

void close(Level* level);

// The tensor without the wrappers of closed reverse levels. One that has left its `vmap` is refused.
Tensor* live_part(Tensor* tensor);

// The later of `level`, which may be null, and the latest active level of a live tensor.
Level* top_level(Tensor* tensor, Level* level);

// A tensor's `tangents` are nested tuples `(level, dual, the rest or None)`, which tensors may share.
PyObject* find_dual(const Tensor* tensor, const Level* level);
void set_dual(Tensor* tensor, Level* level, PyObject* dual);

}  // namespace rushlight
