// Layer and RMS norm. A team takes a row.
#include "teams.cuh"

struct RowNorm {
  Array out, input, weight, bias;
  Array grad, moments;  // for backward, which leaves each row's mean and scale in [2, rows]
  int64_t centred;
  double eps;
  Lines lines;
};

// Normalised elements are (x - mean) * scale.
template <class T>
struct Moments {
  RL_INLINE Moments(const RowNorm& args, const Line& row) : input(args.input) {
    if (args.centred) {
      // Measuring from an element means that a large offset costs no digits, and that a constant is its own mean.
      if (row.exists) mean = input.read<T>(row.start);
      const T excess = row.sum<T>([&](Step at) { return normalised(at); });
      mean += excess / T(args.lines.length);
    }
    const T squares = row.sum<T>([&](Step at) {
      const Four<T> x = normalised(at);
      return by_lane([&](int i) { return x[i] * x[i]; });
    });
    scale = 1 / maths::sqrt(squares / T(args.lines.length) + T(args.eps));
  }

  RL_INLINE Four<T> normalised(Step at) const {
    const Four<T> x = at.read<T>(input);
    return by_lane([&](int i) { return (x[i] - mean) * scale; });
  }

  Array input;
  T mean = 0, scale = 1;
};

template <class T>
RL_INLINE Four<T> weighted(Four<T> values, Array weight, Step at) {
  if (!weight) return values;
  const Four<T> w = at.read_shared<T>(weight);
  return by_lane([&](int i) { return values[i] * w[i]; });
}

template <class T>
RL_INLINE void row_norm(const RowNorm& args) {
  const Line row(args.lines);
  const Moments<T> moments(args, row);
  row.each([&](Step at) {
    Four<T> y = weighted(moments.normalised(at), args.weight, at);
    if (args.bias) {
      const Four<T> b = at.read_shared<T>(args.bias);
      RL_EACH_LANE(i) y[i] += b[i];
    }
    at.write(args.out, y);
  });
}

template <class T>
RL_INLINE void row_norm_backward(const RowNorm& args) {
  const Line row(args.lines);
  const Moments<T> moments(args, row);
  const auto incoming = [&](Step at) { return weighted(at.read<T>(args.grad), args.weight, at); };
  const T total = args.centred ? row.sum<T>(incoming) : 0;
  const T product = row.sum<T>([&](Step at) {
    const Four<T> g = incoming(at), y = moments.normalised(at);
    return by_lane([&](int i) { return g[i] * y[i]; });
  });
  const T share = 1 / T(args.lines.length);
  row.each([&](Step at) {
    const Four<T> g = incoming(at), y = moments.normalised(at);
    at.write(args.out, by_lane([&](int i) { return (g[i] - (total + y[i] * product) * share) * moments.scale; }));
  });
  if (!row.leads()) return;
  args.moments.write(row.number, moments.mean);
  args.moments.write(args.lines.count + row.number, moments.scale);
}

// A line is one column of one block of rows.
struct ColumnSums {
  Array sums;  // [blocks, 2, width]: the gradients of the weight and of the bias
  Array grad, input, moments;
  int64_t rows;
  Lines lines;
};

template <class T>
RL_INLINE void column_sums(const ColumnSums& args) {
  Line column(args.lines);
  const int64_t width = args.lines.inner, block = column.number / width, top = block * args.lines.length;
  if (column.length > args.rows - top) column.length = args.rows - top;
  const Array means{args.moments.address(top), args.moments.type}, scales{means.address(args.rows), means.type};
  const T of_bias = column.sum<T>([&](Step at) { return at.read<T>(args.grad); });
  const T of_weight = column.sum<T>([&](Step at) {
    const Four<T> g = at.read<T>(args.grad), x = at.read<T>(args.input);
    const Four<T> mean = at.read_shared<T>(means), scale = at.read_shared<T>(scales);
    return by_lane([&](int i) { return g[i] * ((x[i] - mean[i]) * scale[i]); });
  });
  if (!column.leads()) return;
  args.sums.write(column.number + block * width, of_weight);
  args.sums.write(column.number + block * width + width, of_bias);
}

RL_KERNEL(row_norm_float32, RowNorm) { row_norm<float>(args); }
RL_KERNEL(row_norm_float64, RowNorm) { row_norm<double>(args); }
RL_KERNEL(row_norm_backward_float32, RowNorm) { row_norm_backward<float>(args); }
RL_KERNEL(row_norm_backward_float64, RowNorm) { row_norm_backward<double>(args); }
RL_KERNEL(column_sums_float32, ColumnSums) { column_sums<float>(args); }
RL_KERNEL(column_sums_float64, ColumnSums) { column_sums<double>(args); }
