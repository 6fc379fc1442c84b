// Autograd's layer of the dispatcher: makes a node for a call, and saves what its derivatives name.
#pragma once

#include "autograd/node.h"

namespace rushlight {

struct Recording {
  // Links a new node to the call's inputs, and saves from its arguments.
  explicit Recording(Call& call);

  // Makes the node the history of the call's results, and saves from those.
  void finish(Call& call, Ref& result);

  NodeRef node;
  uint32_t active = 0;  // a bit for each derivative that can be asked for
};

// Under anomaly detection, which is on for all threads or none, remembers the line that made the node.
inline bool detect_anomaly = false;
void note_origin(Node* node);

}  // namespace rushlight
