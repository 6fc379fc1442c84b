// A tensor's place in the graph, and how a write moves it.
//
// Note [Views]: a view holds its root base. A write through the view gives the base a new node, which joins the written
// window to the base's older history. Every view of that base is then stale, which it sees from the version that they
// share, and it rebuilds its `grad_fn` as a window on the base when next asked.
#pragma once

#include "autograd/node.h"

namespace rushlight {

// The tensor's `grad_fn`, brought up to date if it is a view.
Node* current_grad_fn(Tensor* tensor);

// Where the tensor's gradient goes: to its `grad_fn`, its accumulator, or nowhere.
Edge gradient_edge(Tensor* tensor);

void set_history(Tensor* tensor, Node* node, int index);

// Refuses a recorded write that would lose or corrupt a gradient.
void require_recordable_write(Tensor* tensor);

// As `set_history`, for a tensor that was written in place.
void rewrite_history(Tensor* tensor, Node* node, int index);

}  // namespace rushlight
