// Attention, a tile of scores at a time, on tensors of shape [batch, heads, length, width] with contiguous rows.
//
// Scores are held transposed, with a query in each vector lane. Softmax then needs no sums across lanes, and keys and
// values are only ever left operands, which are read where they lie. For the backward pass each query keeps its
// largest score and the reciprocal of its sum; their logarithmic total would lose the sum under a huge finite mask.
#include "cpu/gemm.h"
#include "cpu/kernel.h"
#include "cpu/maths.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

using namespace gemm;
using simd::kLanes;

constexpr int64_t kQueries = 64, kKeys = 128;

template <class T>
constexpr T kLowest = std::numeric_limits<T>::lowest();

// A query that may see no key gets zeros.
template <class T>
T reciprocal(T total) {
  return total == 0 ? 0 : 1 / total;
}

// The rows of one head from the `first` on. A tensor with fewer heads than the `heads` of the queries shares them.
template <class T>
Rows<T> rows_of(const Strided<T>& tensor, int64_t head, int64_t heads, int64_t first = 0) {
  if (!tensor) return {};
  const int64_t own = head % heads / (heads / tensor.size(1));
  return {&tensor[head / heads * tensor.stride(0) + own * tensor.stride(1) + first * tensor.stride(2)],
          tensor.stride(2)};
}

template <class T>
struct Inputs {
  void check(const Operand& out, const Operand& statistics) const {
    for (const Operand& tensor : {Operand(query), Operand(key), Operand(value), out})
      require(tensor.ndim == 4 && tensor.size(0) == query.size(0) && tensor.size(1) > 0 &&
                  query.size(1) % tensor.size(1) == 0 && (tensor.stride(3) == 1 || tensor.size(3) <= 1),
              "expected four dimensions and contiguous rows, got shape ", tensor.shape());
    require(key.size(2) == value.size(2) && key.size(3) == query.size(3) && out.size(3) == value.size(3) &&
                statistics.numel() == 2 * product(query.shape().first(3)),
            "the shapes of the queries, keys and values disagree");
  }

  Strided<const T> query, key, value, mask;
  T scale;
  bool causal;
};

// Some queries of one head, and what they attend to.
template <class T>
struct Queries {
  Queries(const Inputs<T>& inputs, int64_t head, int64_t first, int64_t most)
      : inputs(inputs),
        head(head),
        first(first),
        count(std::min(most, inputs.query.size(2) - first)),
        padded(round_up(count, kLanes<T>)),
        visible(inputs.causal ? std::min(inputs.key.size(2), first + count) : inputs.key.size(2)),
        width(inputs.query.size(3)),
        value_width(inputs.value.size(3)),
        keys(rows(inputs.key, 0)),
        values(rows(inputs.value, 0)) {}

  template <class Item>
  Rows<Item> rows(const Strided<Item>& tensor, int64_t from) const {
    return rows_of(tensor, head, inputs.query.size(1), from);
  }
  Matrix matrix(const Strided<const T>& tensor) const {
    return {rows(tensor, first).data, tensor.stride(2), tensor.stride(3)};
  }

  // Gives each query's row of `tensor` a lane, times `factor`.
  void spread(Rows<T> to, const Strided<const T>& tensor, T factor) const {
    if (count < padded) std::fill_n(to.data, tensor.size(3) * kQueries, 0);
    copy(to, matrix(tensor).transposed(), tensor.size(3), count);
    if (factor != 1)
      for (int64_t i = 0; i < tensor.size(3); ++i)
        for (int64_t j = 0; j < padded; j += kLanes<T>) simd::store(to[i] + j, simd::load(to[i] + j) * factor);
  }

  // The masked scores of `length` keys from the `start`th on, a row for each.
  void score(Rows<T> scores, Rows<T> spread_queries, int64_t start, int64_t length) const {
    if (inputs.mask) {
      if (count < padded) std::fill_n(scores.data, length * kQueries, 0);
      copy(scores, matrix(inputs.mask).transposed().from(start, 0), length, count);
    }
    multiply<T>(scores, keys.from(start, 0), spread_queries, {length, padded, width}, inputs.mask ? scores : Rows<T>());
    if (inputs.causal)
      for (int64_t i = std::max(first + 1, start); i < start + length; ++i)
        std::fill_n(scores[i - start], i - first, -maths::kInfinity<T>);
  }

  const Inputs<T>& inputs;
  int64_t head, first, count, padded, visible, width, value_width;
  Rows<const T> keys, values;
};

// Turns a vector's width of scores into weights, and brings what was gathered so far to the same scale.
template <class T>
void absorb(Rows<T> scores, int64_t length, T* peaks, T* totals, Rows<T> gathered, int64_t gathered_rows) {
  simd::Vector<T> largest = simd::load(peaks);
  for (int64_t i = 0; i < length; ++i) {
    const simd::Vector<T> row = simd::load(scores[i]);
    largest = row > largest ? row : largest;
  }
  T peak[kLanes<T>], shrink[kLanes<T>], added[kLanes<T>] = {};
  simd::store(peak, largest);
  for (int64_t i = 0; i < length; ++i) {
    T* row = scores[i];
#pragma omp simd
    for (int j = 0; j < kLanes<T>; ++j) added[j] += row[j] = maths::exp(row[j] - peak[j]);
  }
#pragma omp simd
  for (int j = 0; j < kLanes<T>; ++j) {
    shrink[j] = maths::exp(peaks[j] - peak[j]);
    totals[j] = totals[j] * shrink[j] + added[j];
    peaks[j] = peak[j];
  }
  for (int64_t i = 0; i < gathered_rows; ++i) simd::store(gathered[i], simd::load(gathered[i]) * simd::load(shrink));
}

template <class T>
void attend_tile(const Queries<T>& queries, Rows<T> out, Rows<T> statistics) {
  const int64_t padded = queries.padded, value_width = queries.value_width;
  const Scratch<T> memory((queries.width + value_width + kKeys) * kQueries);
  const Rows<T> scores{memory.data(), kQueries}, gathered = scores.from(kKeys, 0),
                                                 spread = gathered.from(value_width, 0);
  T peaks[kQueries], totals[kQueries] = {};
  std::fill_n(peaks, kQueries, kLowest<T>);
  queries.spread(spread, queries.inputs.query, queries.inputs.scale);
  for (int64_t start = 0; start < queries.visible; start += kKeys) {
    const int64_t length = std::min(kKeys, queries.visible - start);
    queries.score(scores, spread, start, length);
    for (int64_t j = 0; j < padded; j += kLanes<T>)
      absorb(scores.from(0, j), length, peaks + j, totals + j, gathered.from(0, j), start ? value_width : 0);
    multiply<T>(gathered, Matrix(queries.values.from(start, 0)).transposed(), scores, {value_width, padded, length},
                start ? gathered : Rows<T>());
  }
  for (T& total : totals) total = reciprocal(total);
  for (int64_t i = 0; i < value_width; ++i)
    for (int64_t j = 0; j < padded; j += kLanes<T>)
      simd::store(gathered[i] + j, simd::load(gathered[i] + j) * simd::load(totals + j));
  copy(out, Matrix(gathered).transposed(), queries.count, value_width);
  std::copy_n(peaks, queries.count, statistics[0]);
  std::copy_n(totals, queries.count, statistics[1]);
}

// One query would leave the other lanes idle, so here the keys take the lanes.
template <class T>
void attend_row(const Queries<T>& query, Rows<T> out, Rows<T> statistics) {
  const int64_t length = query.visible, padded = round_up(length, kLanes<T>);
  const Scratch<T> memory(padded + query.width);
  T *scores = memory.data(), *scaled = scores + padded;
  const T* plain = query.rows(query.inputs.query, query.first).data;
  for (int64_t i = 0; i < query.width; ++i) scaled[i] = plain[i] * query.inputs.scale;
  if (query.inputs.mask) copy<T>({scores}, query.matrix(query.inputs.mask), 1, length);
  multiply_by_columns<T>({scores}, {scaled}, Matrix(query.keys).transposed(), {1, length, query.width},
                         {query.inputs.mask ? scores : nullptr});
  std::fill(scores + length, scores + padded, -maths::kInfinity<T>);
  T peak = kLowest<T>, total = 0;
#pragma omp simd reduction(max : peak)
  for (int64_t j = 0; j < padded; ++j) peak = scores[j] > peak ? scores[j] : peak;
#pragma omp simd reduction(+ : total)
  for (int64_t j = 0; j < padded; ++j) total += scores[j] = maths::exp(scores[j] - peak);
  total = reciprocal(total);
  for (int64_t start = 0; start < length; start += kKeys)
    multiply<T>(out, {scores + start, 0}, query.values.from(start, 0),
                {1, query.value_width, std::min(kKeys, length - start)}, start ? out : Rows<T>());
  for (int64_t i = 0; i < query.value_width; ++i) out.data[i] *= total;
  *statistics[0] = peak;
  *statistics[1] = total;
}

// There is at least one key. `statistics` has shape [batch, heads, 2, queries].
template <class T>
void attention(Strided<T> out, Dense<T> statistics, Strided<const T> query, Strided<const T> key,
               Strided<const T> value, Strided<const T> mask, bool causal, double scale) {
  const Inputs<T> inputs{query, key, value, mask, T(scale), causal};
  inputs.check(out, statistics);
  const int64_t length = query.size(2), step = length * 4 <= kLanes<T> ? 1 : kQueries, tiles = ceil_div(length, step);
  const int64_t cost = key.size(2) * (key.size(3) + value.size(3)) * ceil_div(std::min(step, length), 8);
  parallel_for(query.size(0) * query.size(1) * tiles, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t unit = begin; unit < end; ++unit) {
      // Late tiles see more keys under a causal mask, so they alternate with early ones.
      const int64_t turn = unit % tiles, first = (turn % 2 ? turn / 2 : tiles - 1 - turn / 2) * step;
      const Queries<T> queries(inputs, unit / tiles, first, step);
      (step == 1 ? attend_row<T> : attend_tile<T>)(queries, queries.rows(out, first),
                                                   queries.rows(statistics, 0).from(0, first));
    }
  });
}
RL_KERNEL(attention, Floats);

// Writes the gradient of some queries, and adds their share to those of the keys and values.
template <class T>
void differentiate_tile(const Queries<T>& queries, const Strided<const T>& grad, Rows<const T> out,
                        Rows<const T> statistics, Rows<T> grad_query, Rows<T> grad_key, Rows<T> grad_value) {
  const int64_t count = queries.count, padded = queries.padded, width = queries.width;
  const int64_t value_width = queries.value_width;
  const Scratch<T> memory((2 * kKeys + 3 * width + 2 * value_width) * kQueries);
  const Rows<T> weights{memory.data(), kQueries}, slopes = weights.from(kKeys, 0), spread = slopes.from(kKeys, 0);
  const Rows<T> spread_grad = spread.from(width, 0), gathered = spread_grad.from(value_width, 0);
  const Rows<T> query_rows{gathered[width], width}, grad_rows{query_rows[kQueries], value_width};
  queries.spread(spread, queries.inputs.query, queries.inputs.scale);
  queries.spread(spread_grad, grad, 1);
  copy(query_rows, queries.matrix(queries.inputs.query), count, width);
  copy(grad_rows, queries.matrix(grad), count, value_width);
  T peaks[kQueries] = {}, factors[kQueries] = {}, means[kQueries] = {};
  std::copy_n(statistics[0], count, peaks);
  std::copy_n(statistics[1], count, factors);
  for (int64_t j = 0; j < count; ++j)
    multiply_by_columns<T>({means + j}, grad_rows.from(j, 0), {out[j], 1, 0}, {1, 1, value_width});

  const T scale = queries.inputs.scale;
  for (int64_t start = 0; start < queries.visible; start += kKeys) {
    const int64_t length = std::min(kKeys, queries.visible - start);
    queries.score(weights, spread, start, length);
    multiply<T>(slopes, queries.values.from(start, 0), spread_grad, {length, padded, value_width});
    for (int64_t i = 0; i < length; ++i) {
      T *weight = weights[i], *slope = slopes[i];
#pragma omp simd
      for (int64_t j = 0; j < padded; ++j) {
        weight[j] = maths::exp(weight[j] - peaks[j]) * factors[j];
        slope[j] = (slope[j] - means[j]) * weight[j] * scale;
      }
    }
    const Rows<T> to_values = grad_value.from(start, 0), to_keys = grad_key.from(start, 0);
    multiply<T>(to_values, weights, grad_rows, {length, value_width, count}, to_values);
    multiply<T>(to_keys, slopes, query_rows, {length, width, count}, to_keys);
    multiply<T>(gathered, Matrix(queries.keys.from(start, 0)).transposed(), slopes, {width, padded, length},
                start ? gathered : Rows<T>());
  }
  copy(grad_query, Matrix(gathered).transposed(), count, width);
}

// One thread takes all the queries that share a head of the keys' gradient, so the order of each sum is fixed.
// That gradient may have several heads for each of the queries', which then take its tiles in turns.
template <class T>
void attention_backward(Strided<T> grad_query, Strided<T> grad_key, Strided<T> grad_value, Strided<const T> grad,
                        Strided<const T> query, Strided<const T> key, Strided<const T> value, Strided<const T> mask,
                        Strided<const T> out, Dense<const T> statistics, bool causal, double scale) {
  const Inputs<T> inputs{query, key, value, mask, T(scale), causal};
  inputs.check(out, statistics);
  const int64_t heads = query.size(1), sums = grad_key.size(1), length = query.size(2);
  require(sums > 0 && grad_value.size(1) == sums && std::max(heads, sums) % std::min(heads, sums) == 0,
          "the gradients' heads do not go with those of the queries");
  const int64_t sharing = ceil_div(heads, sums), turns = ceil_div(sums, heads);
  const int64_t cost = sharing * length * key.size(2) * (key.size(3) + value.size(3)) / 4 / turns;
  parallel_for(key.size(0) * sums, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Rows<T> to_keys = rows_of(grad_key, task, sums), to_values = rows_of(grad_value, task, sums);
      for (int64_t i = 0; i < key.size(2); ++i) {
        std::fill_n(to_keys[i], key.size(3), 0);
        std::fill_n(to_values[i], value.size(3), 0);
      }
      for (int64_t head = task / turns * sharing; head < (task / turns + 1) * sharing; ++head) {
        for (int64_t first = task % turns * kQueries; first < length; first += turns * kQueries) {
          const Queries<T> queries(inputs, head, first, kQueries);
          differentiate_tile(queries, grad, queries.rows(out, first), queries.rows(statistics, 0).from(0, first),
                             queries.rows(grad_query, first), to_keys, to_values);
        }
      }
    }
  });
}
RL_KERNEL(attention_backward, Floats);

}  // namespace
}  // namespace rushlight::cpu
