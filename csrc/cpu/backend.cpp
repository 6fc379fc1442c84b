// The one entry point of a CPU back end's library, and the list of cells that its files fill as it loads.
#include "cpu/iterator.h"
#include "cpu/loops.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

ScalarType compute_type(ScalarType type) {
  if (type <= ScalarType::Int64) return ScalarType::Int64;
  return type <= ScalarType::Float32 ? ScalarType::Float32 : type;
}

}  // namespace

std::vector<Cell>& cells() {
  static std::vector<Cell>& all = *new std::vector<Cell>;  // daemon threads may still use it at exit
  return all;
}

bool detail::add_cells(const char* name, ScalarType compute, FunctionBody body, Gil gil) {
  for (int id = 0; id < kBuiltinTypes; ++id)
    if (compute_type(ScalarType(id)) == compute)
      cells().push_back({name, ScalarType(id), body, nullptr, nullptr, gil == Gil::kKeep});
  return true;
}

// Formulas have loops of their own for bool.
bool add_formula(const char* name, ScalarType compute, const PointwiseBody* pointwise, const ReductionBody* reduction) {
  for (int id = 0; id < kBuiltinTypes; ++id)
    if ((id ? compute_type(ScalarType(id)) : ScalarType::Bool) == compute)
      cells().push_back({name, ScalarType(id), {}, pointwise, reduction});
  return true;
}

}  // namespace rushlight::cpu

extern "C" __attribute__((visibility("default"))) const rushlight::Backend* rushlight_backend() {
  using namespace rushlight::cpu;
  static const rushlight::Backend backend{
      &cells(), run_pointwise, run_reduction, run_copy, thread_count, set_thread_count, [](bool enabled) {
        tiny_chunks = enabled;
      }};
  return &backend;
}
