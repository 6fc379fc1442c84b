// Copies between any strides and dtypes, and fills, which are copies of a number. T holds the source exactly.
#include "elementwise.cuh"

template <class T>
RL_INLINE void copy(const Elementwise<2>& args) {
  if (const Quad at{args}) at.write(0, at.template operand<T>(1));
}

RL_KERNEL(copy_bool, Elementwise<2>) { copy<bool>(args); }
RL_KERNEL(copy_int64, Elementwise<2>) { copy<int64_t>(args); }
RL_KERNEL(copy_float32, Elementwise<2>) { copy<float>(args); }
RL_KERNEL(copy_float64, Elementwise<2>) { copy<double>(args); }
RL_KERNEL(copy_complex128, Elementwise<2>) { copy<Complex128>(args); }

// Within one dtype the bits move untouched, so that a NaN keeps its payload.
RL_KERNEL(copy_bits, Elementwise<2>) {
  const Quad at{args};
  if (!at) return;
  const auto move = [&]<class S>(S) {
    const Four<S> items = read_stored<S, S>(args.slots[1].data + at.offsets[1], args.quads.steps[1], at.count);
    write_stored<S>(args.slots[0].data + at.offsets[0], args.quads.steps[0], at.count, items);
  };
  visit_size(args.types[0], move);
}

// The arguments are the output, origin, step and first: out[i] = origin + (first + i) * step, rounded once.
template <class T>
RL_INLINE void fill_range(const Elementwise<4>& args) {
  const Quad at{args};
  if (!at) return;
  const int64_t first = at.template number<int64_t>(3) + 4 * thread_number();
  Four<T> values;
  RL_EACH_LANE(i) values[i] = at.template number<T>(1) + T(first + i) * at.template number<T>(2);
  at.write(0, values);
}

RL_KERNEL(range_int64, Elementwise<4>) { fill_range<int64_t>(args); }
RL_KERNEL(range_complex128, Elementwise<4>) { fill_range<Complex128>(args); }
