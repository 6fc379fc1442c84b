// The native rules of views. Each makes an alias and then changes only its geometry.
#include "rules/views.h"

#include <algorithm>

#include "dispatch/dispatch.h"

namespace rushlight {

void select_in(Geometry& geometry, int dim, int64_t index) {
  const int64_t size = geometry.sizes[dim];
  require<ErrorKind::Index>(index >= -size && index < size, "index ", index, " is out of bounds for dimension ", dim,
                            " with size ", size);
  geometry.offset += (index < 0 ? index + size : index) * geometry.strides[dim];
  geometry.sizes.erase(dim);
  geometry.strides.erase(dim);
}

void slice_in(Geometry& geometry, int dim, int64_t start, int64_t stop, int64_t step) {
  require<ErrorKind::Value>(step > 0, "a slice's step must be greater than zero, got ", step);
  const int64_t size = geometry.sizes[dim];
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  stop = std::clamp(stop < 0 ? stop + size : stop, start, size);
  geometry.offset += start * geometry.strides[dim];
  geometry.sizes[dim] = step == 1 || stop == start ? stop - start : (stop - start - 1) / step + 1;
  // A step that overflows leaves one element at most, whose stride does not matter.
  if (int64_t stride; !__builtin_mul_overflow(geometry.strides[dim], step, &stride)) geometry.strides[dim] = stride;
}

void unsqueeze_in(Geometry& geometry, int dim) {
  geometry.strides.insert(dim, dim < geometry.ndim() ? geometry.sizes[dim] * geometry.strides[dim] : 1);
  geometry.sizes.insert(dim, 1);
}

int64_t saturated(PyObject* integer) {
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  return overflow ? overflow * INT64_MAX : value;
}

namespace {

template <class Change>
TensorRef view_of(Tensor* input, const Change& change) {
  TensorRef view = alias_of(input);
  change(static_cast<Geometry&>(*view.get()));
  view->measure();
  return view;
}

// Argument `i` as a dimension of the input, which must have some.
template <ErrorKind kind = ErrorKind::Index>
int dim_argument(const Call& call, int i) {
  require<kind>(call.tensor(0)->ndim(), "expected a tensor with at least one dimension");
  return wrap_dim(call.integer(i), call.tensor(0)->ndim());
}

Dims infer_sizes(PyObject* shape, int64_t numel) {
  Dims sizes = to_dims(shape);
  const auto unknown = std::ranges::find(sizes, -1);
  if (unknown == sizes.end()) {
    require(checked_numel(sizes) == numel, "the shape ", sizes, " is invalid for ", numel, " elements");
    return sizes;
  }
  require(std::ranges::count(sizes, -1) == 1, "only one size can be inferred, got ", sizes);
  *unknown = 1;
  const int64_t known = checked_numel(sizes);
  require(known, "cannot infer a size in ", shape, ", since the other sizes leave no elements");
  require(numel % known == 0, "the shape ", shape, " is invalid for ", numel, " elements");
  *unknown = numel / known;
  return sizes;
}

// Finds strides that show the tensor's elements, in order, under `sizes`. The tensor's dimensions fall into runs that
// step evenly through memory, and each run must be covered by whole new dimensions.
bool find_view_strides(const Tensor* tensor, const Dims& sizes, Dims& strides) {
  strides = !tensor->numel && sizes == tensor->sizes ? tensor->strides : contiguous_strides(sizes);
  if (!tensor->numel || !tensor->ndim() || (tensor->contiguous && tensor->strides.back() == 1)) return true;
  int next = sizes.size() - 1;
  for (int dim = tensor->ndim() - 1; dim >= 0;) {
    const int64_t step = tensor->strides[dim];
    int64_t run = tensor->sizes[dim--], covered = 1;
    while (dim >= 0 && (tensor->sizes[dim] == 1 || tensor->strides[dim] == run * step)) run *= tensor->sizes[dim--];
    for (; next >= 0 && (covered < run || sizes[next] == 1); --next) {
      strides[next] = covered * step;
      covered *= sizes[next];
    }
    if (covered != run) return false;
  }
  return true;
}

RL_RULE(view) {
  Tensor* input = call.tensor(0);
  return view_of(input, [&](Geometry& view) {
    view.sizes = infer_sizes(call.args[1], input->numel);
    require(find_view_strides(input, view.sizes, view.strides), "the view size ", view.sizes,
            " is not compatible with sizes ", input->sizes, " and strides ", input->strides, "; use reshape instead");
  });
}

RL_RULE(reshape) {
  static Supplied contiguous("contiguous");
  Tensor* input = call.tensor(0);
  Dims strides;
  if (input->contiguous || find_view_strides(input, infer_sizes(call.args[1], input->numel), strides))
    return ops::view(input, call.args[1]);
  Ref result = ops::view(contiguous(input), call.args[1]);
  if (is_tensor(result)) as_tensor(result)->base = nullptr;  // nobody else has the copy
  return result;
}

RL_RULE(flatten) {
  static Supplied reshape("reshape");
  Dims sizes = call.tensor(0)->sizes;
  const int first = wrap_dim(call.integer(1), sizes.size()), last = wrap_dim(call.integer(2), sizes.size());
  require(first <= last, "expected start_dim no later than end_dim, got ", first, " and ", last);
  if (first == last && !sizes.empty()) return share(call.args[0]);
  if (sizes.empty()) sizes.push_back(1);
  for (int dim = last; dim > first; --dim) {
    sizes[first] *= sizes[dim];
    sizes.erase(dim);
  }
  return reshape(call.args[0], tuple_of_ints(sizes));
}

RL_RULE(as_strided) {
  Tensor* input = call.tensor(0);
  const Geometry geometry{to_dims(call.args[1]), to_dims(call.args[2]),
                          call.args[3] == Py_None ? input->offset : call.integer(3)};
  tensor_over(input->storage, geometry, input->dtype);  // refuses what does not fit
  return view_of(input, [&](Geometry& view) { view = geometry; });
}

RL_RULE(reinterpret) {
  Tensor* input = call.tensor(0);
  TensorRef view = alias_of(input);
  const Geometry geometry{to_dims(call.args[2]), to_dims(call.args[3]), call.integer(4)};
  view->show_data_of(tensor_over(input->storage, geometry, static_cast<DType*>(call.args[1])));
  view->conjugated = call.args[5] == Py_True && view->dtype->category == Category::Complex;
  view->negated = call.args[6] == Py_True && view->dtype->is_inexact();
  return view;
}

RL_RULE(alias) { return alias_of(call.tensor(0)); }
RL_RULE(detach) { return alias_of(call.tensor(0)); }

// Native, because nearly every derivative calls it on real tensors and numbers, for which it does nothing.
RL_RULE(conj) {
  static Supplied conj_view("conj_view");
  PyObject* input = call.args[0];
  if (PyComplex_CheckExact(input)) return call_method(input, "conjugate");
  return is_tensor(input) && call.tensor(0)->dtype->category == Category::Complex ? conj_view(input) : share(input);
}

RL_RULE(transpose) {
  const int ndim = call.tensor(0)->ndim(), a = wrap_dim(call.integer(1), ndim), b = wrap_dim(call.integer(2), ndim);
  return view_of(call.tensor(0), [&](Geometry& view) {
    if (a == b) return;
    std::swap(view.sizes[a], view.sizes[b]);
    std::swap(view.strides[a], view.strides[b]);
  });
}

RL_RULE(t) {
  require(call.tensor(0)->ndim() <= 2, "expected at most 2 dimensions, got shape ", call.tensor(0)->sizes);
  return view_of(call.tensor(0), [](Geometry& view) {
    std::ranges::reverse(view.sizes);
    std::ranges::reverse(view.strides);
  });
}

RL_RULE(permute) {
  Tensor* input = call.tensor(0);
  const Dims order = to_dims(call.args[1]);
  require(order.size() == input->ndim(), "expected an order of ", input->ndim(), " dimensions, got ", order);
  dim_mask(order, input->ndim());
  return view_of(input, [&](Geometry& view) {
    for (int dim = 0; dim < order.size(); ++dim) {
      view.sizes[dim] = input->sizes[wrap_dim(order[dim], order.size())];
      view.strides[dim] = input->strides[wrap_dim(order[dim], order.size())];
    }
  });
}

RL_RULE(select) {
  return view_of(call.tensor(0),
                 [&](Geometry& view) { select_in(view, dim_argument(call, 1), saturated(call.args[2])); });
}

RL_RULE(slice) {
  const auto bound = [&](int i, int64_t fallback) {
    return call.args[i] == Py_None ? fallback : saturated(call.args[i]);
  };
  return view_of(call.tensor(0), [&](Geometry& view) {
    slice_in(view, dim_argument(call, 1), bound(2, 0), bound(3, INT64_MAX), bound(4, 1));
  });
}

RL_RULE(unsqueeze) {
  return view_of(call.tensor(0),
                 [&](Geometry& view) { unsqueeze_in(view, wrap_dim(call.integer(1), view.ndim() + 1)); });
}

RL_RULE(squeeze) {
  return view_of(call.tensor(0), [&](Geometry& view) {
    const uint64_t chosen = call.args[1] == Py_None ? ~uint64_t(0) : dim_mask(to_dims(call.args[1]), view.ndim());
    for (int dim = view.ndim() - 1; dim >= 0; --dim)
      if (chosen >> dim & 1 && view.sizes[dim] == 1) select_in(view, dim, 0);
  });
}

RL_RULE(expand) {
  Tensor* input = call.tensor(0);
  const Dims sizes = to_dims(call.args[1]);
  require(sizes.size() >= input->ndim() && sizes.size() <= kMaxDims, "cannot expand shape ", input->sizes, " to ",
          sizes);
  return view_of(input, [&](Geometry& view) {
    const int lead = sizes.size() - view.ndim();
    for (int dim = sizes.size() - 1; dim >= 0; --dim) {
      if (dim < lead) unsqueeze_in(view, 0);
      const int at = std::max(dim - lead, 0);
      if (sizes[dim] == view.sizes[at] || (sizes[dim] == -1 && dim >= lead)) continue;
      require(view.sizes[at] == 1, "cannot expand shape ", input->sizes, " to ", sizes, ": only a size of 1 can grow");
      view.sizes[at] = sizes[dim];
      view.strides[at] = 0;
    }
  });
}

RL_RULE(split_with_sizes) {
  Tensor* input = call.tensor(0);
  const int dim = dim_argument<ErrorKind::Runtime>(call, 2);
  const Dims lengths = to_dims(call.args[1]);
  int64_t left = input->sizes[dim];
  const bool fits = std::ranges::all_of(lengths, [&](int64_t length) { return length >= 0 && (left -= length) >= 0; });
  require(fits && !left, "expected sizes that are not negative and add up to ", input->sizes[dim], ", got ", lengths);
  int64_t start = 0;
  return tuple_of(lengths.size(), [&](int i) {
    start += lengths[i];
    return view_of(input, [&](Geometry& view) { slice_in(view, dim, start - lengths[i], start, 1); });
  });
}

RL_RULE(unbind) {
  const int dim = dim_argument(call, 1);
  const TensorRef input = alias_of(call.tensor(0));
  return tuple_of(input->sizes[dim],
                  [&](int64_t i) { return view_of(input, [&](Geometry& view) { select_in(view, dim, i); }); });
}

}  // namespace
}  // namespace rushlight
