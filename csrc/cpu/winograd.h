// Convolution by 3x3 kernels with Winograd's F(2x2, 3x3): 16 multiplications for each four results instead of 36.
// A kernel for volumes may have up to three such layers.
//
// Its transforms only add, subtract and halve, so it is about as accurate as the plain sum; larger tiles are not. It
// would turn an infinity into a NaN, so each function declines if a result is not finite, as it does a walk that it
// cannot do faster. The arguments are those of the kernels in convolution.cpp.
#pragma once

#include "cpu/kernel.h"
#include "cpu/patches.h"

namespace rushlight::cpu::winograd {

// If `transposed`, `out` is the images of the walk and `input` its maps.
bool convolve(Walk walk, RawOutput out, RawInput input, RawInput weights, Dense<const float> bias, bool transposed);

bool correlate(const Walk& walk, Dense<float> partial, RawInput images, RawInput maps);

}  // namespace rushlight::cpu::winograd
