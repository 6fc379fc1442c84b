// The kernel table: device and layout choose the back end, then the dtype chooses the body.
#pragma once

#include "core/journal.h"

namespace rushlight {

// One row of the table.
struct Kernel : PyObject {
  // The compiled body, or null if the call is not for one: on meta, or for a cell that Python fills or nothing does.
  const Cell* compiled(const Device* device, const Layout* layout, const DType* dtype) const {
    return device == cpu_device && layout == strided_layout && dtype->is_builtin() ? cpu[dtype->id] : nullptr;
  }

  // For a call that has no compiled body: does nothing on meta, or calls Python's cell, or says which cells exist.
  void call_elsewhere(Device* device, Layout* layout, DType* dtype, std::span<PyObject* const> args);

  // Calls a hand-written kernel. The first tensor among the arguments chooses the cell.
  void call(std::span<PyObject* const> args);

  vectorcallfunc vectorcall;
  Ref name;
  const Cell* cpu[kBuiltinTypes] = {};
};

inline PyTypeObject* kernel_type;
inline PyObject* kernel_table;  // a dict by name
inline const Backend* cpu_backend;
inline int (*take_threads_used)();  // see cpu/parallel.cpp

// The row of that name, which is added if there is none.
Kernel* find_kernel(PyObject* name);
Kernel* find_kernel(const char* name);

// Loads the CPU back end that was built for one instruction set, and fills its cells.
void load_cpu_backend(const char* path);

// Loads a library that was built with `rushlight.h`. Its kernels get new rows, `prefix` and then their own names,
// and are returned in a dict by their own names.
Ref load_kernels(const char* path, PyObject* prefix);

// Turns tensors into operands for one kernel call. If the work is large, the call releases the GIL; then each operand
// is a private twin with its storage pinned, so that other threads can change neither.
class Launch {
 public:
  Launch(const char* kernel, ScalarType type, int64_t work)
      : releases_gil_(work > kWorthReleasing && !thread_state.keeps_gil), span_(journal::kKernel, kernel, int(type)) {
    if (span_) take_threads_used();
  }
  Launch(const Cell& cell, int64_t work) : Launch(cell.kernel, cell.type, work) {}
  Launch(const Launch&) = delete;
  ~Launch() {
    if (span_) span_.end(take_threads_used());
    for (const TensorRef& twin : twins_) --twin->storage->pins;
  }

  Operand operand(const Tensor* tensor, bool written = false) {
    if (releases_gil_) tensor = pin(tensor);
    return {written ? tensor->write() : const_cast<char*>(tensor->read()),
            tensor->sizes.data(),
            tensor->strides.data(),
            tensor->ndim(),
            tensor->dtype->item_size,
            tensor->dtype->type()};
  }

  // The same elements under a geometry of the caller's, which must outlive the call.
  Operand operand(const Tensor* tensor, const Geometry& geometry, bool written) {
    Operand result = operand(tensor, written);
    result.sizes = geometry.sizes.data();
    result.strides = geometry.strides.data();
    result.ndim = geometry.ndim();
    return result;
  }

  template <class Work>
  void run(const Work& work) {
    if (!releases_gil_) return work();
    struct Released {
      ~Released() noexcept(false) {
        may_take_gil([&] { return PyEval_RestoreThread(saved), 0; });
      }
      PyThreadState* saved = PyEval_SaveThread();
    } released;
    work();
  }

 private:
  static constexpr int64_t kWorthReleasing = 1 << 15;
  const Tensor* pin(const Tensor* tensor);

  bool releases_gil_;
  journal::Span span_;
  SmallVector<TensorRef, 6> twins_;
};

// Copies with broadcasting and conversion, below every layer. The two must not overlap, nor have bits set.
void copy_elements(Tensor* to, Tensor* from);
void fill_elements(Tensor* tensor, PyObject* number);

}  // namespace rushlight
