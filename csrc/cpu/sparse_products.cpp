// The product of two matrices in compressed rows, a row at a time, so that memory follows the stored values and not the
// number of multiplications.
#include "cpu/kernel.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace rushlight::cpu {
namespace {

using Indices = Dense<const int64_t>;

// The places of a matrix. Nothing about them is trusted.
struct Rows {
  const Indices &bounds, &columns;
  int64_t width;

  int64_t count() const { return bounds.numel() - 1; }

  // Calls `visit(position, column)` for each place in a row.
  template <class Visit>
  void each(int64_t row, Visit visit) const {
    const int64_t first = bounds[row], last = bounds[row + 1];
    require<ErrorKind::Index>(0 <= first && last <= columns.numel(), "a row's bounds lie outside the stored values");
    for (int64_t position = first; position < last; ++position) {
      const int64_t column = columns[position];
      require<ErrorKind::Index>(0 <= column && column < width, "a column lies outside the matrix");
      visit(position, column);
    }
  }

  // Asks for the rows that the places after `position` of the left factor name: first their bounds, later their items.
  // It must be inlined, or gcc drops the call as having no effect.
  template <class... T>
  [[gnu::always_inline]] void prefetch(const Rows& left, int64_t position, const T*... items) const {
    if (position + 16 >= left.columns.numel()) return;
    const uint64_t far = left.columns[position + 16], near = left.columns[position + 8], rows = count();
    if (far >= rows || near >= rows) return;
    simd::prefetch(&bounds[far]);
    if (const uint64_t first = bounds[near]; first < uint64_t(columns.numel())) (simd::prefetch(items + first), ...);
  }
};

// Calls `body(row, marks)`, where `marks` has a number for each column, which is -1 until the body changes it.
template <class Body>
void each_row(int64_t rows, int64_t width, bool threaded, Body body) {
  parallel_for(threaded ? rows : 1, std::max<int64_t>(64, rows / (4 * thread_count())),
               [&](int64_t begin, int64_t end) {
                 const Scratch<int64_t> marks(width);
                 std::fill_n(marks.data(), width, -1);
                 for (int64_t row = begin; row < (threaded ? end : rows); ++row) body(row, marks.data());
               });
}

// Sorts distinct columns, where it can without the branches of a general sort, which are mostly mispredicted. Each of a
// few goes after those that are less. Many are struck from `unused`, which has a set bit for every column, and read
// back in order, which leaves it as it was.
void sort_columns(int64_t* first, int64_t* last, int64_t* unused, int64_t words) {
  const int64_t count = last - first;
  if (int64_t few[48]; count <= std::ssize(few)) {
    std::copy(first, last, few);
    for (int64_t i = 0; i < count; ++i) {
      int64_t less = 0;
      for (int64_t j = 0; j < count; ++j) less += few[j] < few[i];
      first[less] = few[i];
    }
    return;
  }
  if (words > 16 * count) return std::sort(first, last);
  for (const int64_t* column = first; column < last; ++column) unused[*column >> 6] &= ~(uint64_t(1) << (*column & 63));
  for (int64_t word = 0; first < last && word < words; ++word)
    for (uint64_t bits = ~std::exchange(unused[word], -1); bits; bits &= bits - 1)
      *first++ = word * 64 + __builtin_ctzll(bits);
}

// Without `columns`, `bounds[row + 1]` gets the number of places in that row of the product. With them, `bounds` must
// be the running totals of those, and `columns` gets the places, rising in each row.
void product_places(Dense<int64_t> bounds, Dense<int64_t> columns, Indices left_bounds, Indices left_columns,
                    Indices right_bounds, Indices right_columns, int64_t width) {
  const Rows right{right_bounds, right_columns, width}, left{left_bounds, left_columns, right.count()};
  require(width >= 0 && bounds.numel() == left_bounds.numel(), "the operands disagree");
  const int64_t words = width / 64 + 1;
  each_row(left.count(), width + words, true, [&](int64_t row, int64_t* last_seen) {
    const int64_t first = columns ? bounds[row] : 0, last = columns ? bounds[row + 1] : width;
    require(!columns || (0 <= first && last <= columns.numel()), "the operands disagree");
    int64_t next = first;
    left.each(row, [&](int64_t i, int64_t inner) {
      right.prefetch(left, i, right_columns.items());
      right.each(inner, [&](int64_t, int64_t column) {
        const bool fresh = std::exchange(last_seen[column], row) != row;
        if (columns && next < last) columns[next] = column;
        next += fresh;
      });
    });
    if (!columns) return void(bounds[row + 1] = next);
    require(next == last, "the operands disagree");
    sort_columns(&columns[first], &columns[last], last_seen + width, words);
  });
}
RL_UNTYPED_KERNEL(product_places);

// Three values meet in each term of a product: the left's, the right's and the result's. `out` stands for the one that
// is absent, and gets the sums of the products of the other two. That gives the product and both its derivatives.
template <class T>
void product_values(Dense<T> out, Dense<const T> a, Dense<const T> b, Dense<const T> c, Indices left_bounds,
                    Indices left_columns, Indices right_bounds, Indices right_columns, Indices bounds, Indices columns,
                    int64_t width, int64_t absent) {
  const Rows right{right_bounds, right_columns, width}, left{left_bounds, left_columns, right.count()};
  const Rows result{bounds, columns, width};
  const auto fits = [&](int which, const Dense<const T>& values, const Indices& places) {
    return (which == absent ? out.numel() : values.numel()) == places.numel();
  };
  require(width >= 0 && 0 <= absent && absent < 3 && result.count() == left.count() && fits(0, a, left_columns) &&
              fits(1, b, right_columns) && fits(2, c, columns),
          "the operands disagree");
  std::fill_n(out.items(), out.numel(), T{});
  // Every row may add to any of the right's values, so those are summed on one thread.
  each_row(left.count(), width, absent != 1, [&](int64_t row, int64_t* position_of) {
    result.each(row, [&](int64_t position, int64_t column) { position_of[column] = position; });
    left.each(row, [&](int64_t i, int64_t inner) {
      right.prefetch(left, i, right_columns.items(), absent == 1 ? out.items() : b.items());
      right.each(inner, [&](int64_t j, int64_t column) {
        const int64_t k = position_of[column];
        require(k >= 0, "the operands disagree");
        if (absent == 2)
          out[k] = out[k] + a[i] * b[j];
        else if (absent == 1)
          out[j] = out[j] + a[i] * c[k];
        else
          out[i] = out[i] + b[j] * c[k];
      });
    });
  });
}
RL_KERNEL(product_values, Numbers);

}  // namespace
}  // namespace rushlight::cpu
