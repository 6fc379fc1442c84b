// The backward pass. It runs on the calling thread, and knows no operator but the few that add and reshape gradients.
#pragma once

#include "autograd/node.h"

namespace rushlight {

struct PassOptions {
  bool retain_graph, create_graph;
  bool accumulate;  // add to `.grad`, instead of returning the gradients of the inputs
};

// Sends `grads` back from `roots`. If there are `inputs`, only the nodes that lead to them run.
Gradients run_backward(std::span<const Edge> roots, Gradients grads, std::span<const Edge> inputs, PassOptions options);

// Whether this thread's innermost running pass sends a gradient to the node.
bool will_reach(const Node* node);

// Whether that pass is a `backward` without `inputs`.
bool pass_fills_every_leaf();

}  // namespace rushlight
