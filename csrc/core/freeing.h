// Chains of nodes, gradients and loans may be of any length, so their links are freed with little recursion.
// CPython's own means would do, but from 3.13 it first goes ten thousand deep, which overflows a small thread's stack.
#pragma once

#include <Python.h>

#include <utility>
#include <vector>

namespace rushlight {

// Calls `finish(object)`: now, or if many such calls are on the stack, before the outermost one returns.
inline void free_link(PyObject* object, destructor finish) {
  constexpr int kMaxDepth = 50;
  using Postponed = std::vector<std::pair<PyObject*, destructor>>;
  static constinit thread_local struct {
    int depth;
    Postponed* postponed;
  } state{};
  auto& [depth, postponed] = state;
  if (depth == kMaxDepth) return postponed->push_back({object, finish});
  Postponed own;
  if (!depth++) postponed = &own;
  finish(object);
  while (!own.empty()) {
    const auto [next, finish_next] = own.back();
    own.pop_back();
    finish_next(next);
  }
  --depth;
}

}  // namespace rushlight
