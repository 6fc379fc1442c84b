// Softmax, its logarithm, and the loss of a classifier. A team takes a line, and finds it in cache after the first
// pass.
#include "teams.cuh"

// The softmax of x is exp(x - peak) / total.
template <class T>
struct Spread {
  template <class Scores>
  RL_INLINE Spread(const Line& line, Scores scores) {
    peak = line.fold(lowest<T>(), [](T a, T b) { return maths::maximum(a, b); }, scores);
    total = line.sum<T>([&](Step at) {
      const Four<T> x = scores(at);
      return by_lane([&](int i) { return maths::exp(x[i] - peak); });
    });
  }

  T peak, total;
};

struct Softmax {
  Array out, input;
  int64_t log;
  // For attention, whose lines are queries. One that sees no key gets zeros; if `causal`, it sees none after itself.
  int64_t queries, causal;
  Array statistics;  // [heads, 2, queries]: the largest score and the largest weight
  Lines lines;
};

template <class T>
RL_INLINE void softmax(const Softmax& args) {
  const Line line(args.lines);
  const int64_t query = args.queries ? line.number % args.queries : 0, last = args.causal ? query : line.length;
  const auto scores = [&](Step at) {
    const Four<T> x = at.read<T>(args.input);
    return by_lane([&](int i) { return at.first + i <= last ? x[i] : lowest<T>(); });
  };
  const Spread<T> spread(line, scores);
  const bool blind = args.queries && spread.peak == lowest<T>();
  const T shift = maths::log(spread.total), share = 1 / spread.total;
  line.each([&](Step at) {
    Four<T> x = scores(at);
    RL_EACH_LANE(i) x[i] = blind ? 0 : args.log ? x[i] - spread.peak - shift : maths::exp(x[i] - spread.peak) * share;
    at.write(args.out, x);
  });
  if (!args.statistics || !line.leads()) return;
  args.statistics.write(2 * line.number - query, blind ? maths::nextafter(lowest<T>(), T(0)) : spread.peak);
  args.statistics.write(2 * line.number - query + args.queries, blind ? 0 : share);
}

struct SoftmaxBackward {
  Array out, grad, result;
  int64_t log;
  Lines lines;
};

template <class T>
RL_INLINE void softmax_backward(const SoftmaxBackward& args) {
  const Line line(args.lines);
  const T total = line.sum<T>([&](Step at) {
    const Four<T> g = at.read<T>(args.grad);
    if (args.log) return g;
    const Four<T> y = at.read<T>(args.result);
    return by_lane([&](int i) { return g[i] * y[i]; });
  });
  line.each([&](Step at) {
    const Four<T> g = at.read<T>(args.grad), y = at.read<T>(args.result);
    at.write(args.out,
             by_lane([&](int i) { return args.log ? g[i] - maths::exp(y[i]) * total : (g[i] - total) * y[i]; }));
  });
}

struct ClassLoss {
  Array out;  // forward, [2, lines]: each line's loss, and its weight
  Array scores, target, weight;
  Array grad, total_weight;  // for backward; the second only for a mean
  int64_t grad_step, ignore_index, logits;
  Lines lines;
};

// The class that a line should have, and how much the line counts.
template <class T>
struct Label {
  RL_INLINE Label(const ClassLoss& args, const Line& line) {
    if (!line.exists) return;
    index = args.target.read<int64_t>(line.number);
    if (index == args.ignore_index) return;
    counts = uint64_t(index) < uint64_t(line.length);
    if (counts) weight = args.weight ? args.weight.read<T>(index) : 1;
    if (!counts && line.leads()) fail<ErrorKind::Index>("target {} is not one of the {} classes", index, line.length);
  }

  int64_t index = 0;
  bool counts = false;
  T weight = 0;
};

template <class T>
RL_INLINE Spread<T> spread_of_logits(const ClassLoss& args, Line line) {
  if (!args.logits) line.length = 0;
  return Spread<T>(line, [&](Step at) { return at.read<T>(args.scores); });
}

template <class T>
RL_INLINE void class_loss(const ClassLoss& args) {
  const Line line(args.lines);
  const Label<T> label(args, line);
  const Spread<T> spread = spread_of_logits<T>(args, line);
  if (!line.leads()) return;
  const T score = label.counts ? args.scores.read<T>(line.start + label.index * line.stride) : 0;
  const T loss = args.logits ? spread.peak - score + maths::log(spread.total) : -score;
  args.out.write(line.number, label.counts ? label.weight * loss : 0);
  args.out.write(args.lines.count + line.number, label.weight);
}

template <class T>
RL_INLINE void class_loss_backward(const ClassLoss& args) {
  const Line line(args.lines);
  const Label<T> label(args, line);
  const Spread<T> spread = spread_of_logits<T>(args, line);
  T scale = label.counts ? label.weight * args.grad.read<T>(line.number * args.grad_step) : 0;
  if (label.counts && args.total_weight) scale /= args.total_weight.read<T>(0);
  const T share = scale / spread.total;
  line.each([&](Step at) {
    Four<T> x = {};
    if (label.counts && args.logits) {
      x = at.read<T>(args.scores);
      RL_EACH_LANE(i) x[i] = maths::exp(x[i] - spread.peak) * share;
    }
    RL_EACH_LANE(i) if (at.first + i == label.index) x[i] -= scale;
    at.write(args.out, x);
  });
}

RL_KERNEL(softmax_float32, Softmax) { softmax<float>(args); }
RL_KERNEL(softmax_float64, Softmax) { softmax<double>(args); }
RL_KERNEL(softmax_backward_float32, SoftmaxBackward) { softmax_backward<float>(args); }
RL_KERNEL(softmax_backward_float64, SoftmaxBackward) { softmax_backward<double>(args); }
RL_KERNEL(class_loss_float32, ClassLoss) { class_loss<float>(args); }
RL_KERNEL(class_loss_float64, ClassLoss) { class_loss<double>(args); }
RL_KERNEL(class_loss_backward_float32, ClassLoss) { class_loss_backward<float>(args); }
RL_KERNEL(class_loss_backward_float64, ClassLoss) { class_loss_backward<double>(args); }
