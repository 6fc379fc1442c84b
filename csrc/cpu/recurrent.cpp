// A recurrent layer over a whole packed sequence, forwards and backwards, with its matrix packed once for all steps.
//
// Each step multiplies the hidden state by the matrix, giving `recurrent`, and a cell mixes that with `projected`, the
// input's share. Both are a block of `width` columns for each gate. A row of state is the hidden state, followed in an
// LSTM by the cell state, and `history` keeps the state that each step started from.
#include "cpu/gemm.h"
#include "cpu/kernel.h"
#include "cpu/maths.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

enum Mode : int64_t { kTanh, kRelu, kGru, kLstm };

struct Layout {
  int64_t width, gates, state;  // the last two count columns
};

Layout checked_layout(int64_t mode, const Operand& weight, const Operand& state, const Operand& batch_sizes,
                      std::initializer_list<const Operand*> by_gate, const Operand& history, const Operand& output) {
  require(kTanh <= mode && mode <= kLstm && weight.ndim == 2 && state.ndim == 2, "expected a known cell and matrices");
  const int64_t width = weight.size(1);
  const Layout layout{width, width * (mode == kLstm ? 4 : mode == kGru ? 3 : 1), width * (mode == kLstm ? 2 : 1)};
  int64_t rows = 0;
  for (const int64_t count : std::span(reinterpret_cast<const int64_t*>(batch_sizes.data), batch_sizes.numel())) {
    require(0 <= count && count <= state.size(0), "a step has ", count, " rows, in a batch of ", state.size(0));
    rows += count;
  }
  const auto fits = [&](const Operand& tensor, int64_t columns) {
    return tensor.ndim == 2 && tensor.size(0) == rows && tensor.size(1) == columns;
  };
  bool agree = weight.size(0) == layout.gates && state.size(1) == layout.state;
  for (const Operand* tensor : by_gate) agree = agree && fits(*tensor, layout.gates);
  require(agree && fits(history, layout.state) && fits(output, width), "the sizes of a recurrent layer disagree");
  return layout;
}

// Calls `body(first row, rows)` for each step.
template <class Body>
void for_steps(Dense<const int64_t> batch_sizes, int64_t total, bool reverse, Body body) {
  for (int64_t step = 0, steps = batch_sizes.numel(), done = 0; step < steps; ++step) {
    const int64_t count = batch_sizes[reverse ? steps - 1 - step : step];
    body(reverse ? total - done - count : done, count);
    done += count;
  }
}

// A right operand that is used again and again.
template <class T>
class PackedMatrix {
 public:
  PackedMatrix(const gemm::Matrix& matrix, int64_t depth, int64_t columns)
      : buffer_(depth * gemm::round_up(columns, kPanel)), depth_(depth), columns_(columns) {
    gemm::pack(buffer_.data(), matrix, depth, columns);
  }

  void multiply(gemm::Rows<T> out, gemm::Rows<const T> left, int64_t rows, gemm::Rows<const T> addend) const {
    const int64_t bands = ceil_div(rows, kBand), cost = std::min(rows, kBand) * depth_ * kPanel / kProductsPerOperation;
    parallel_for(bands * ceil_div(columns_, kPanel), grain_for(cost), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t i = task % bands * kBand, j = task / bands * kPanel;
        gemm::multiply<T>(out.from(i, j), left.from(i, 0), {buffer_.data() + j * depth_, kPanel},
                          {std::min(kBand, rows - i), std::min(kPanel, columns_ - j), depth_}, addend.from(i, j));
      }
    });
  }

 private:
  static constexpr int64_t kPanel = gemm::kPanel<T>, kBand = 4 * gemm::kTileRows, kProductsPerOperation = 16;
  Scratch<T> buffer_;
  int64_t depth_, columns_;
};

// The gates of one unit. `x` and `r` point at its column of the first block of `projected` and `recurrent`.
template <class T>
struct GruGates {
  RL_INLINE GruGates(const T* x, const T* r, int64_t n)
      : reset(maths::sigmoid(x[0] + r[0])),
        keep(maths::sigmoid(x[n] + r[n])),
        news(maths::tanh(x[2 * n] + reset * r[2 * n])) {}
  T reset, keep, news;
};

template <class T>
struct LstmGates {
  RL_INLINE LstmGates(const T* x, const T* r, int64_t n, T old_cell)
      : admit(maths::sigmoid(x[0] + r[0])),
        keep(maths::sigmoid(x[n] + r[n])),
        news(maths::tanh(x[2 * n] + r[2 * n])),
        emit(maths::sigmoid(x[3 * n] + r[3 * n])),
        cell(keep * old_cell + admit * news),
        shown(maths::tanh(cell)) {}
  T admit, keep, news, emit, cell, shown;
};

template <class Body>
RL_INLINE void for_units(int64_t count, Body body) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) body(i);
}

template <class T>
[[gnu::flatten]] void advance(int64_t mode, int64_t n, T* state, const T* x, const T* r) {
  if (mode == kTanh) for_units(n, [=](int64_t i) { state[i] = maths::tanh(x[i] + r[i]); });
  if (mode == kRelu) for_units(n, [=](int64_t i) { state[i] = maths::maximum(x[i] + r[i], T(0)); });
  if (mode == kGru)
    for_units(n, [=](int64_t i) {
      const GruGates gates(x + i, r + i, n);
      state[i] = gates.news + gates.keep * (state[i] - gates.news);
    });
  if (mode == kLstm)
    for_units(n, [=](int64_t i) {
      const LstmGates gates(x + i, r + i, n, state[n + i]);
      state[i] = gates.emit * gates.shown;
      state[n + i] = gates.cell;
    });
}

// Turns `grad`, for the new state, into what reaches the old one without passing the matrix. Only a GRU writes `dr`,
// since for the others it is the same as `dx`.
template <class T>
[[gnu::flatten]] void retreat(int64_t mode, int64_t n, T* grad, T* dx, T* dr, const T* old, const T* x, const T* r) {
  if (mode == kTanh)
    for_units(n, [=](int64_t i) {
      const T hidden = maths::tanh(x[i] + r[i]);
      dx[i] = grad[i] * (1 - hidden * hidden);
    });
  if (mode == kRelu) for_units(n, [=](int64_t i) { dx[i] = x[i] + r[i] <= 0 ? 0 : grad[i]; });
  if (mode == kGru)
    return for_units(n, [=](int64_t i) {
      const auto [reset, keep, news] = GruGates(x + i, r + i, n);
      const T by_news = grad[i] * (1 - keep) * (1 - news * news);
      dx[i] = dr[i] = by_news * r[2 * n + i] * reset * (1 - reset);
      dx[n + i] = dr[n + i] = grad[i] * (old[i] - news) * keep * (1 - keep);
      dx[2 * n + i] = by_news;
      dr[2 * n + i] = by_news * reset;
      grad[i] *= keep;
    });
  if (mode == kLstm)
    for_units(n, [=](int64_t i) {
      const auto [admit, keep, news, emit, cell, shown] = LstmGates(x + i, r + i, n, old[n + i]);
      const T by_cell = grad[n + i] + grad[i] * emit * (1 - shown * shown);
      dx[i] = by_cell * news * admit * (1 - admit);
      dx[n + i] = by_cell * old[n + i] * keep * (1 - keep);
      dx[2 * n + i] = by_cell * admit * (1 - news * news);
      dx[3 * n + i] = grad[i] * shown * emit * (1 - emit);
      grad[n + i] = by_cell * keep;
    });
  std::fill_n(grad, n, T(0));
}

constexpr int64_t kGateCost = 4;

// `state` goes in as the first state and comes out as the last.
template <class T>
void recur(Dense<T> output, Dense<T> state, Dense<T> history, Dense<T> recurrent, Dense<const T> projected,
           Dense<const T> weight, Dense<const T> bias, Dense<const int64_t> batch_sizes, int64_t mode, bool reverse) {
  const Layout in = checked_layout(mode, weight, state, batch_sizes, {&recurrent, &projected}, history, output);
  require(!bias || bias.numel() == in.gates, "the bias must have ", in.gates, " elements");
  const PackedMatrix<T> matrix({weight.items(), 1, in.width}, in.width, in.gates);
  for_steps(batch_sizes, output.size(0), reverse, [&](int64_t first, int64_t rows) {
    matrix.multiply({&recurrent[first * in.gates], in.gates}, {state.items(), in.state}, rows, {bias.items(), 0});
    parallel_for(rows, grain_for(kGateCost * in.gates), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin, row = first + begin; i < end; ++i, ++row) {
        T* current = &state[i * in.state];
        std::copy_n(current, in.state, &history[row * in.state]);
        advance(mode, in.width, current, &projected[row * in.gates], &recurrent[row * in.gates]);
        std::copy_n(current, in.width, &output[row * in.width]);
      }
    });
  });
}
RL_KERNEL(recur, Floats);

// `grad_state` goes in as the gradient of the last state and comes out as that of the first.
template <class T>
void recur_backward(Dense<T> grad_projected, Dense<T> grad_recurrent, Dense<T> grad_state, Dense<const T> grad_output,
                    Dense<const T> history, Dense<const T> recurrent, Dense<const T> projected, Dense<const T> weight,
                    Dense<const int64_t> batch_sizes, int64_t mode, bool reverse) {
  const Dense<T> through_matrix = mode == kGru ? grad_recurrent : grad_projected;
  const Layout in = checked_layout(mode, weight, grad_state, batch_sizes,
                                   {&grad_projected, &through_matrix, &recurrent, &projected}, history, grad_output);
  const PackedMatrix<T> matrix({weight.items(), in.width}, in.gates, in.width);
  const gemm::Rows<T> grads{grad_state.items(), in.state};
  for_steps(batch_sizes, grad_output.size(0), !reverse, [&](int64_t first, int64_t rows) {
    parallel_for(rows, grain_for(kGateCost * in.gates), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin, row = first + begin; i < end; ++i, ++row) {
        const int64_t at = row * in.gates;
        for (int64_t j = 0; j < in.width; ++j) grads[i][j] += grad_output[row * in.width + j];
        retreat(mode, in.width, grads[i], &grad_projected[at], &through_matrix[at], &history[row * in.state],
                &projected[at], &recurrent[at]);
      }
    });
    matrix.multiply(grads, {&through_matrix[first * in.gates], in.gates}, rows, grads);
  });
}
RL_KERNEL(recur_backward, Floats);

}  // namespace
}  // namespace rushlight::cpu
