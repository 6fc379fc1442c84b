// Drives a reduction's generated loops. How the work is split depends only on the shape, never on the thread count.
#include "cpu/iterator.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kMaxTotals = 512, kLargestItem = 16, kPartWork = 1 << 16, kWantedTasks = 64;

// Some of the nest's dimensions, innermost first, with their strides in the input and the output.
struct Axes {
  void add(int64_t size, int64_t input, int64_t out) {
    sizes[ndim] = size;
    input_strides[ndim] = input;
    out_strides[ndim++] = out;
    count *= size;
  }

  // The offset of the `position`th run along the innermost dimension.
  int64_t offset(const int64_t* strides, int64_t position) const {
    int64_t total = 0;
    for (int dim = 1; position; position /= sizes[dim++]) total += position % sizes[dim] * strides[dim];
    return total;
  }

  int ndim = 0;
  int64_t count = 1;
  int64_t sizes[kMaxDims], input_strides[kMaxDims], out_strides[kMaxDims];
};

// A task folds one part of the folded positions for one group of neighbouring outputs.
class Reduction {
 public:
  Reduction(const ReductionBody& body, const Operand& out, const Operand& input)
      : body_(body), out_(out), input_(input) {
    const Operand operands[] = {input, out};
    const Nest nest(operands);
    for (int dim = 0; dim < nest.ndim; ++dim)
      (nest.strides[dim][1] ? kept_ : folded_).add(nest.sizes[dim], nest.strides[dim][0], nest.strides[dim][1]);
    by_rows_ = !nest.ndim || !nest.strides[0][1];
    for (Axes* axes : {&kept_, &folded_})
      if (!axes->ndim) axes->add(1, input.item_size, 0);
    const int64_t inner_stride = (by_rows_ ? folded_ : kept_).input_strides[0];
    if (!is_usable_as(input, body.input_type) || inner_stride != input.item_size)
      gather_ = converter(body.input_type, input.type);
    group_ = std::min(kept_.sizes[0], kMaxTotals);
    if (input.numel() > kGrain) {
      if (by_rows_) group_ = std::min(group_, grain_for(folded_.count));
      parts_ = std::max<int64_t>(1, std::min(folded_.count * group_ / kPartWork, kWantedTasks * group_ / kept_.count));
    }
  }

  void run() const {
    const int64_t groups =
        (group_ == kept_.count ? 1 : ceil_div(kept_.sizes[0], group_) * (kept_.count / kept_.sizes[0]));
    if (parts_ == 1) {
      return parallel_for(groups, groups == 1 ? 1 : grain_for(group_ * folded_.count), [&](int64_t begin, int64_t end) {
        alignas(64) char totals[kMaxTotals * kLargestItem];
        for (int64_t group = begin; group < end; ++group) {
          fold(totals, locate(group), 0, folded_.count);
          finish(totals, locate(group));
        }
      });
    }
    const int64_t bytes = ceil_div(group_ * item_size(body_.total_type), 64) * 64,
                  share = ceil_div(folded_.count, parts_);
    const Scratch<char> totals(groups * parts_ * bytes);
    parallel_for(groups * parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % parts_ * share;
        fold(&totals[task * bytes], locate(task / parts_), first, std::min(first + share, folded_.count));
      }
    });
    for (int64_t group = 0; group < groups; ++group) {
      char* first = &totals[group * parts_ * bytes];
      for (int64_t part = 1; part < parts_; ++part) body_.merge(first, first + part * bytes, locate(group).count);
      finish(first, locate(group));
    }
  }

 private:
  struct Group {
    char *input, *out;
    int64_t count;
  };

  Group locate(int64_t group) const {
    if (!group) return {input_.data, out_.data, group_};
    const int64_t across = ceil_div(kept_.sizes[0], group_), first = group % across * group_;
    return {input_.data + kept_.offset(kept_.input_strides, group / across) + first * kept_.input_strides[0],
            out_.data + kept_.offset(kept_.out_strides, group / across) + first * kept_.out_strides[0],
            std::min(group_, kept_.sizes[0] - first)};
  }

  void fold(char* totals, Group group, int64_t begin, int64_t end) const {
    body_.start(totals, group.count);
    const int64_t size = folded_.sizes[0], stride = folded_.input_strides[0];
    for (int64_t run = begin ? begin / size : 0; begin < end; ++run) {
      const int64_t first = begin - run * size, length = std::min(end - begin, size - first);
      char* data = group.input + folded_.offset(folded_.input_strides, run) + first * stride;
      if (by_rows_)
        fold_block(totals, {data, stride, kept_.input_strides[0]}, length, group.count);
      else
        fold_block(totals, {data, kept_.input_strides[0], stride}, group.count, length);
      begin += length;
    }
  }

  void fold_block(char* totals, Block block, int64_t columns, int64_t rows) const {
    if (!by_rows_ && columns <= 16 && rows >= 256 && block.row_stride == columns * block.column_stride)
      return fold_narrow_columns(totals, block, columns, rows);
    const bool floats = input_.type == ScalarType::Float32 || input_.type == ScalarType::Float64;
    if (simd::kBytes < 64 && by_rows_ && floats && !gather_ && rows == 1 && columns >= kPartWork / 2)
      return fold_long_row(totals, block, columns);
    const ReductionBody::Block loop = by_rows_ ? body_.fold_rows : body_.fold_columns;
    if (!gather_) return loop(totals, block.data, block.row_stride, rows, columns);
    constexpr int64_t kBytes = 4 * kBufferBytes;  // there is only one operand, and each run ends in a fold across lanes
    alignas(64) char buffer[kBytes];
    const int64_t size = item_size(body_.input_type), width = std::min(columns, kBytes / size);
    const int64_t height = kBytes / size / width;
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < columns; column += width) {
        const int64_t across = std::min(width, columns - column), down = std::min(height, rows - row);
        gather_({buffer, size, across * size}, block.at(column, row), across, down);
        loop(totals + (by_rows_ ? row : column) * item_size(body_.total_type), buffer, across * size, down, across);
      }
    }
  }

  // Rows that follow one another are folded many abreast, as one row that is wide enough for vectors.
  void fold_narrow_columns(char* totals, Block block, int64_t columns, int64_t rows) const {
    constexpr int64_t kAbreast = kMaxTotals / 16;
    alignas(64) char wide[kMaxTotals * kLargestItem];
    body_.start(wide, kAbreast * columns);
    fold_block(wide, {block.data, block.column_stride, kAbreast * block.row_stride}, kAbreast * columns,
               rows / kAbreast);
    for (int64_t i = 0; i < kAbreast; ++i)
      body_.merge(totals, wide + i * columns * item_size(body_.total_type), columns);
    block.data += rows / kAbreast * kAbreast * block.row_stride;
    fold_block(totals, block, columns, rows % kAbreast);
  }

  // Several far-apart stretches are read together, which keeps more lines on their way than narrow vectors can in one.
  void fold_long_row(char* total, Block block, int64_t length) const {
    constexpr int64_t kStretches = 8, kWidth = 128;
    const int64_t each = length / (kStretches * kWidth) * kWidth, size = item_size(body_.total_type);
    alignas(64) char wide[kWidth * kLargestItem];
    body_.start(wide, kWidth);
    for (int64_t at = 0; at < each; at += kWidth)
      body_.fold_columns(wide, block.at(at, 0).data, each * block.column_stride, kStretches, kWidth);
    for (int64_t half = kWidth / 2; half; half /= 2) body_.merge(wide, wide + half * size, half);
    body_.merge(total, wide, 1);
    body_.fold_rows(total, block.at(kStretches * each, 0).data, 0, 1, length - kStretches * each);
  }

  void finish(const char* totals, Group group) const {
    if (is_usable_as(out_, body_.result_type) && (group.count == 1 || kept_.out_strides[0] == out_.item_size))
      return body_.finish(group.out, totals, group.count, folded_.count);
    alignas(64) char results[kMaxTotals * kLargestItem];
    body_.finish(results, totals, group.count, folded_.count);
    converter(out_.type, body_.result_type)({group.out, kept_.out_strides[0], 0},
                                            {results, item_size(body_.result_type), 0}, group.count, 1);
  }

  const ReductionBody& body_;
  const Operand &out_, &input_;
  Axes kept_, folded_;
  bool by_rows_;  // whether the input's innermost dimension is folded
  Converter gather_ = nullptr;
  int64_t group_, parts_ = 1;
};

}  // namespace

void run_reduction(const ReductionBody& body, const Operand& out, const Operand& input) {
  if (!out.numel()) return;
  if (input.numel()) return Reduction(body, out, input).run();
  alignas(kLargestItem) char total[kLargestItem], result[kLargestItem];
  body.start(total, 1);
  body.finish(result, total, 1, 0);
  run_copy(out, {result, nullptr, nullptr, 0, item_size(body.result_type), body.result_type});
}

}  // namespace rushlight::cpu
