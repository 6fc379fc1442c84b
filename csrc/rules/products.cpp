// The native rules of `matmul` and `linear`, which end in one batched kernel, and of the softmaxes.
#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"
#include "dispatch/writes.h"
#include "rules/views.h"

namespace rushlight {
namespace {

void require_alike(const Tensor* a, const Tensor* b) {
  require(a->dtype == b->dtype, "expected operands of the same dtype, got ", a->dtype, " and ", b->dtype);
  require(a->device() == b->device(), "expected all tensors to be on the same device, got ", a->device(), " and ",
          b->device());
}

// Joins the batch to the rows, if they step evenly through memory. Leaves `matrix` as it was otherwise.
bool fold_batch_into_rows(Geometry& matrix) {
  int64_t rows = 1, step = 0;
  for (int dim = matrix.ndim() - 2; dim >= 0; --dim) {
    if (matrix.sizes[dim] == 1) continue;
    if (rows == 1) step = matrix.strides[dim];
    if (matrix.strides[dim] != rows * step) return false;
    rows *= matrix.sizes[dim];
  }
  matrix.strides = {step, matrix.strides.back()};
  matrix.sizes = {rows, matrix.sizes.back()};
  return true;
}

// `left @ right + bias`, where `right` is seen through `b`.
Ref multiply(Call& call, Tensor* left, Tensor* right, Geometry b, Tensor* bias) {
  static Kernel* kernel = find_kernel("matmul");
  require(left->ndim() && b.ndim(), "both operands need at least one dimension, got shapes ", left->sizes, " and ",
          b.sizes);
  require_alike(left, right);
  require<ErrorKind::NotImplemented>(left->dtype->category != Category::Bool, "there is no product of bool tensors");
  Geometry a = *left;
  const bool has_rows = a.ndim() > 1, has_columns = b.ndim() > 1;
  if (!has_rows) unsqueeze_in(a, 0);
  if (!has_columns) unsqueeze_in(b, 1);
  const int64_t rows = a.sizes[a.ndim() - 2], depth = a.sizes.back(), columns = b.sizes.back();
  require(depth == b.sizes[b.ndim() - 2], "the shapes cannot be multiplied (", rows, "x", depth, " and ",
          b.sizes[b.ndim() - 2], "x", columns, ")");

  Dims batch(Ints(a.sizes).first(a.ndim() - 2));
  if (b.ndim() > 2) broadcast_with(batch, Ints(b.sizes).first(b.ndim() - 2));
  Dims sizes = batch;
  if (has_rows) sizes.push_back(rows);
  if (has_columns) sizes.push_back(columns);
  TensorRef out = output(call, sizes, left->dtype, left->device());
  Geometry c = *out.get(), extra;
  if (bias) {
    require_alike(left, bias);
    require(broadcasts_to(bias->sizes, sizes), "a bias of shape ", bias->sizes, " does not broadcast to ", sizes);
    extra = {sizes, broadcast_strides(*bias, sizes), bias->offset};
  }
  for (Geometry* result : {&c, &extra}) {
    if (result == &extra && !bias) break;
    if (!has_rows) unsqueeze_in(*result, batch.size());
    if (!has_columns) unsqueeze_in(*result, result->ndim());
  }

  if (!batch.empty()) {
    Geometry flat_a = a, flat_extra = extra;
    if (b.ndim() == 2 && out->numel && fold_batch_into_rows(flat_a) && (!bias || fold_batch_into_rows(flat_extra))) {
      a = flat_a;
      extra = flat_extra;
      fold_batch_into_rows(c);
    } else {
      for (Geometry* operand : {&a, &b}) {
        Dims full = batch;
        full.append(Ints(operand->sizes).last(2));
        *operand = {full, broadcast_strides(*operand, full), operand->offset};
      }
    }
  }

  const Tensor* const tensors[] = {out, left, right, bias};
  const Geometry* const geometries[] = {&c, &a, &b, &extra};
  const Cell* cell = kernel->compiled(out->device(), left->layout, out->dtype);
  if (!cell) {
    SmallVector<Ref, 4> args;
    for (int i = 0; i < 4; ++i)
      args.push_back(tensors[i] ? tensor_over(tensors[i]->storage, *geometries[i], out->dtype) : none());
    kernel->call({reinterpret_cast<PyObject**>(args.data()), 4});
    return out;
  }
  Launch launch(*cell, out->numel * (depth / 16 + 1));
  Argument arguments[4] = {};
  for (int i = 0; i < 4 && tensors[i]; ++i) arguments[i].operand = launch.operand(tensors[i], *geometries[i], i == 0);
  launch.run([&] { cell->function.call(cell->function.function, arguments); });
  return out;
}

RL_RULE(matmul) { return multiply(call, call.tensor(0), call.tensor(1), *call.tensor(1), nullptr); }

RL_RULE(linear) {
  Tensor* weight = call.tensor(1);
  require(weight->ndim() <= 2, "expected a weight with at most 2 dimensions, got shape ", weight->sizes);
  Geometry transposed = *weight;
  if (weight->ndim() == 2) {
    std::swap(transposed.sizes[0], transposed.sizes[1]);
    std::swap(transposed.strides[0], transposed.strides[1]);
  }
  return multiply(call, call.tensor(0), weight, transposed, call.args[2] == Py_None ? nullptr : call.tensor(2));
}

// The arguments are the input, the dimension and, optionally, a dtype to convert the input to first.
Ref softmax_of(Call& call, bool log) {
  static Kernel* kernel = find_kernel("softmax");
  TensorRef input = share(call.tensor(0));
  const Ref dim = py_int(wrap_dim(call.integer(1), input->ndim()));
  if (DType* dtype = call.op->parameters.size() > 2 ? tag_or(call.args[2], input->dtype) : input->dtype;
      dtype != input->dtype) {
    const TensorRef given = std::exchange(input, empty(input->sizes, dtype, input->device()));
    copy_elements(input, given);
  }
  const TensorRef out = output(call, input->sizes, input->dtype, input->device());
  const auto with_dimension = [](Tensor* tensor) {
    return tensor->ndim() ? share(tensor) : tensor_over(tensor->storage, {{1}, {1}, tensor->offset}, tensor->dtype);
  };
  const TensorRef results = with_dimension(out), elements = with_dimension(input);
  PyObject* const args[] = {results, elements, dim, py_bool(log)};
  kernel->call(args);
  return out;
}

RL_RULE(softmax) { return softmax_of(call, false); }
RL_RULE(log_softmax) { return softmax_of(call, true); }

}  // namespace
}  // namespace rushlight
