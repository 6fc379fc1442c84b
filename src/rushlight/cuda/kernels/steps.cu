// Optimizer updates that read and write each element once. Python has worked out the constants.
#include "elementwise.cuh"

enum { kParam, kGrad, kSign, kDecay, kRate };

// The gradient to descend along. Without decay, an infinite weight must not turn it into NaN.
template <class T, int N>
RL_INLINE Four<T> descent(const Quad<N>& at, Four<T> weights) {
  const T sign = at.template number<T>(kSign), decay = at.template number<T>(kDecay);
  Four<T> g = at.template read<T>(kGrad);
  RL_EACH_LANE(i) g[i] = sign * g[i] + decay * (decay != 0 ? weights[i] : 0);
  return g;
}

template <class T>
RL_INLINE void sgd_step(const Elementwise<9>& args) {
  enum { kVelocity = kRate + 1, kKept, kTaken, kLookAhead };
  const Quad at{args};
  if (!at) return;
  const auto number = [&](int k) { return at.template number<T>(k); };
  Four<T> weights = at.template read<T>(kParam), g = descent(at, weights);
  if (!at.is_none(kVelocity)) {
    Four<T> velocity = at.template read<T>(kVelocity);
    RL_EACH_LANE(i) {
      velocity[i] = number(kKept) * velocity[i] + number(kTaken) * g[i];
      g[i] = number(kLookAhead) != 0 ? g[i] + number(kLookAhead) * velocity[i] : velocity[i];
    }
    at.write(kVelocity, velocity);
  }
  RL_EACH_LANE(i) weights[i] -= number(kRate) * g[i];
  at.write(kParam, weights);
}

template <class T>
RL_INLINE void adam_step(const Elementwise<14>& args) {
  enum { kMean = kRate + 1, kSquare, kPeak, kMeanTaken, kSquareKept, kSquareTaken, kShrink, kUnbias, kEps };
  const Quad at{args};
  if (!at) return;
  const auto number = [&](int k) { return at.template number<T>(k); };
  Four<T> weights = at.template read<T>(kParam), g = descent(at, weights);
  Four<T> mean = at.template read<T>(kMean), scale = at.template read<T>(kSquare);
  RL_EACH_LANE(i) {
    mean[i] += number(kMeanTaken) * (g[i] - mean[i]);
    scale[i] = number(kSquareKept) * scale[i] + number(kSquareTaken) * g[i] * g[i];
  }
  at.write(kMean, mean);
  at.write(kSquare, scale);
  if (!at.is_none(kPeak)) {
    const Four<T> peak = at.template read<T>(kPeak);
    RL_EACH_LANE(i) scale[i] = maths::maximum(peak[i], scale[i]);
    at.write(kPeak, scale);
  }
  RL_EACH_LANE(i) {
    const T denominator = maths::sqrt(scale[i]) * number(kUnbias) + number(kEps);
    weights[i] = number(kShrink) * weights[i] - number(kRate) * mean[i] / denominator;
  }
  at.write(kParam, weights);
}

RL_KERNEL(sgd_step_float32, Elementwise<9>) { sgd_step<float>(args); }
RL_KERNEL(sgd_step_float64, Elementwise<9>) { sgd_step<double>(args); }
RL_KERNEL(adam_step_float32, Elementwise<14>) { adam_step<float>(args); }
RL_KERNEL(adam_step_float64, Elementwise<14>) { adam_step<double>(args); }
