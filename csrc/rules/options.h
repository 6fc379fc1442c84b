// The keywords that every factory takes.
#pragma once

#include "dispatch/operator.h"

namespace rushlight {

// They are a call's last five arguments: dtype, layout, device, pin_memory and requires_grad.
struct Options {
  Options(const Call& call, DType* fallback_dtype, Device* fallback_device = cpu_device) {
    PyObject* const* options = call.args + call.op->parameters.size() - 5;
    dtype = tag_or(options[0], fallback_dtype);
    Layout* layout = tag_or(options[1], strided_layout);
    require<ErrorKind::NotImplemented>(layout == strided_layout, "cannot make a tensor of layout ", layout,
                                       " this way");
    device = tag_or(options[2], fallback_device);
    if (device && device->id == cpu_device->id) device = cpu_device;
  }

  DType* dtype;
  Device* device;
};

}  // namespace rushlight
