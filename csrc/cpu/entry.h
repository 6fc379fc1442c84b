// For the one file that holds a library's entry point, be it a back end or kernels that are compiled after it.
#pragma once

#include "cpu/kernel.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {

// What a back end lends to later kernels: see `rushlight.h`.
struct Services : Backend {
  decltype(&detail::run_in_chunks) run_in_chunks;
};

inline ScalarType compute_type(ScalarType type) {
  if (type <= ScalarType::Int64) return ScalarType::Int64;
  return type <= ScalarType::Float32 ? ScalarType::Float32 : type;
}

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

}  // namespace rushlight::cpu
