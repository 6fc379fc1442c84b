// Optimizer updates that read and write each element once.
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/odometer.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

// Whether the elements fill one block of memory, with the dimensions in any order.
bool is_one_block(const Operand& tensor) {
  int64_t filled = 1;
  for (bool grew = true; grew;) {
    grew = false;
    for (int dim = 0; dim < tensor.ndim; ++dim) {
      if (tensor.sizes[dim] < 2 || tensor.strides[dim] != filled) continue;
      filled *= tensor.sizes[dim];
      grew = true;
    }
  }
  return filled == tensor.numel();
}

bool lies_like(const Operand& param, const Operand& other) {
  require(other && std::ranges::equal(param.shape(), other.shape()), "a parameter of shape ", param.shape(),
          " needs a gradient and state of that shape, got ", other ? other.shape() : Ints());
  for (int dim = 0; dim < param.ndim; ++dim)
    if (param.sizes[dim] > 1 && param.strides[dim] != other.strides[dim]) return false;
  return true;
}

// Calls `update` with references to corresponding elements: as vectors if all are laid out alike, else one at a time.
template <class Update, class T, class... Other>
void update_elements(const Update& update, const Strided<T>& param, const Strided<Other>&... others) {
  if (param.numel() == 0) return;
  const bool flat = (is_one_block(param) & ... & lies_like(param, others));
  parallel_for(param.numel(), grain_for(2), [&](int64_t begin, int64_t end) {
    const auto run = [=](T* first, Other*... rest) {
      const Update local = update;  // which no store can alias, so its constants stay in registers
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) local(first[i], rest[i]...);
    };
    if (flat) return run(param.items(), others.items()...);
    Odometer<1 + sizeof...(Other)> at(param.shape(), {param.strides, others.strides...}, begin);
    [&]<int... k>(std::integer_sequence<int, k...>) {
      for (int64_t i = begin; i < end; ++i, at.advance()) update(param[at[0]], others[at[k + 1]]...);
    }(std::make_integer_sequence<int, sizeof...(Other)>());
  });
}

// The gradient to descend along. Without decay, an infinite weight must not turn it into NaN.
template <class T>
T descent(T grad, T weight, T sign, T decay) {
  return sign * grad + decay * (decay != 0 ? weight : T(0));
}

template <class T>
void sgd_step(Strided<T> param, Strided<const T> grad, Strided<T> momentum_buffer, double lr, double momentum,
              double dampening, double weight_decay, bool nesterov, bool maximize) {
  const T rate = lr, kept = momentum, taken = 1 - dampening, decay = weight_decay, sign = maximize ? -1 : 1;
  const T look_ahead = nesterov ? momentum : 0;
  const auto plain = [=](T& weight, T g) { weight -= rate * descent(g, weight, sign, decay); };
  const auto with_momentum = [=](T& weight, T g, T& velocity) {
    g = descent(g, weight, sign, decay);
    const T next = kept * velocity + taken * g, ahead = g + look_ahead * next;
    velocity = next;
    weight -= rate * (look_ahead != 0 ? ahead : next);
  };
  if (momentum_buffer) return update_elements(with_momentum, param, grad, momentum_buffer);
  update_elements(plain, param, grad);
}
RL_KERNEL(sgd_step, Floats);

template <class T>
void adam_step(Strided<T> param, Strided<const T> grad, Strided<T> exp_avg, Strided<T> exp_avg_sq,
               Strided<T> max_exp_avg_sq, RawOutput step, double lr, double beta1, double beta2, double eps,
               double weight_decay, bool decoupled, bool maximize) {
  require(step && step.numel() == 1, "the step count must be a tensor of one element");
  const double count = 1 + visit_type(step.type, [&]<class S>() { return convert<double>(load<S>(step.data)); });
  const T rate = lr / (1 - std::pow(beta1, count)), unbias = 1 / std::sqrt(1 - std::pow(beta2, count));
  const T decay = decoupled ? 0 : weight_decay, shrink = decoupled ? 1 - lr * weight_decay : 1;
  const T taken1 = 1 - beta1, kept2 = beta2, taken2 = 1 - beta2, floor = eps, sign = maximize ? -1 : 1;
  const auto update = [=](T& weight, T g, T& mean, T& square, auto&... peak) {
    g = descent(g, weight, sign, decay);
    const T next_mean = mean + taken1 * (g - mean);
    T scale = kept2 * square + taken2 * g * g;
    mean = next_mean;
    square = scale;
    ((peak = scale = (peak > scale) | (peak != peak) ? peak : scale), ...);
    weight = shrink * weight - rate * next_mean / (std::sqrt(scale) * unbias + floor);
  };
  if (max_exp_avg_sq)
    update_elements(update, param, grad, exp_avg, exp_avg_sq, max_exp_avg_sq);
  else
    update_elements(update, param, grad, exp_avg, exp_avg_sq);
  visit_type(step.type, [&]<class S>() { store(step.data, convert<S>(count)); });
}
RL_KERNEL(adam_step, Floats);

}  // namespace
}  // namespace rushlight::cpu
