// The one entry point of a CPU back end's library.
#include "cpu/entry.h"
#include "cpu/iterator.h"
#include "cpu/loops.h"

namespace rushlight::cpu {

// Formulas have loops of their own for bool. One for a narrow integer comes straight after the one for int64.
bool add_formula(const char* name, ScalarType compute, const PointwiseBody* pointwise, const ReductionBody* reduction) {
  if (compute == ScalarType::UInt8 || compute == ScalarType::Int32) {
    const auto wide = std::find_if(cells().rbegin(), cells().rend(), [=](Cell& cell) { return cell.type == compute; });
    *wide = {name, compute, {}, pointwise, reduction};
    return true;
  }
  for (int id = 0; id < kBuiltinTypes; ++id)
    if ((id ? compute_type(ScalarType(id)) : ScalarType::Bool) == compute)
      cells().push_back({name, ScalarType(id), {}, pointwise, reduction});
  return true;
}

}  // namespace rushlight::cpu

// These two are for `compile`, whose kernels are chunk functions.
extern "C" __attribute__((visibility("default"))) rushlight::cpu::Converter rushlight_converter(
    rushlight::ScalarType to, rushlight::ScalarType from) {
  return rushlight::cpu::converter(to, from);
}

extern "C" __attribute__((visibility("default"))) void rushlight_run_in_chunks(int64_t count, int64_t grain,
                                                                               rushlight::cpu::detail::Chunk chunk,
                                                                               const void* context) {
  rushlight::cpu::parallel_for(count, grain, [=](int64_t begin, int64_t end) { chunk(context, begin, end); });
}

extern "C" __attribute__((visibility("default"))) const rushlight::Backend* rushlight_backend() {
  using namespace rushlight::cpu;
  const auto set_tiny_chunks = [](bool enabled) { tiny_chunks = enabled; };
  static const Services backend{
      {&cells(), run_pointwise, run_reduction, run_copy, thread_count, set_thread_count, set_tiny_chunks},
      detail::run_in_chunks};
  return &backend;
}
