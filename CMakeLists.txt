cmake_minimum_required(VERSION 3.22)
project(rushlight LANGUAGES CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(all_isas baseline avx2 avx512)
else()
  set(all_isas baseline)
endif()
set(RUSHLIGHT_ISAS "${all_isas}" CACHE STRING "The instruction sets to build the CPU back end for")
option(RUSHLIGHT_OPENMP "Run parallel loops on OpenMP instead of the built-in pool" OFF)
set(RUSHLIGHT_SANITIZE "" CACHE STRING "The sanitizers to build with, such as address,undefined")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
else()
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON) # which ccache would not cache
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
include_directories(csrc)
add_compile_options(-Wall -Wno-psabi -Wno-invalid-offsetof -fwrapv)
if(RUSHLIGHT_SANITIZE)
  add_compile_definitions(RL_SANITIZE)
  # Checks as calls, and little optimisation, build three times as fast.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_compile_options(-Og -g1 -fsanitize=${RUSHLIGHT_SANITIZE} -fno-sanitize-recover=undefined -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RUSHLIGHT_SANITIZE})
endif()

# Formulas become loops, one file for each file of operators, and declarations become type stubs.
set(generated "${CMAKE_BINARY_DIR}/generated")
file(GLOB operator_files CONFIGURE_DEPENDS src/rushlight/operators/[a-z]*.py)
file(GLOB_RECURSE generator_inputs CONFIGURE_DEPENDS codegen/*.py codegen/*.in src/rushlight/*.py)
list(FILTER generator_inputs EXCLUDE REGEX "/_index\\.py$")
set(loop_files "")
foreach(file ${operator_files})
  get_filename_component(family "${file}" NAME_WE)
  list(APPEND loop_files "${generated}/loops/${family}.cpp")
endforeach()
add_custom_command(
  OUTPUT "${generated}/stamp"
  BYPRODUCTS ${loop_files}
  COMMAND Python::Interpreter -B -m codegen "${generated}"
  COMMAND "${CMAKE_COMMAND}" -E touch "${generated}/stamp"
  DEPENDS ${operator_files} ${generator_inputs}
  WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
  COMMENT "Generating loops and stubs")
add_custom_target(generate DEPENDS "${generated}/stamp")
install(DIRECTORY "${generated}/stubs/" DESTINATION rushlight)

file(GLOB core_files CONFIGURE_DEPENDS
  csrc/core/*.cpp csrc/dispatch/*.cpp csrc/autograd/*.cpp csrc/transforms/*.cpp csrc/rules/*.cpp csrc/python/*.cpp)
Python_add_library(_core MODULE WITH_SOABI ${core_files})
target_link_libraries(_core PRIVATE ${CMAKE_DL_LIBS})
target_precompile_headers(_core PRIVATE csrc/core/tensor.h)
if(NOT RUSHLIGHT_SANITIZE)
  target_compile_options(_core PRIVATE -O2)
endif()
install(TARGETS _core DESTINATION rushlight)

# A library for each instruction set, so that no symbol compiled for one can reach another.
set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512)
file(GLOB kernel_files CONFIGURE_DEPENDS csrc/cpu/*.cpp)
foreach(isa ${RUSHLIGHT_ISAS})
  add_library(_cpu_${isa} MODULE ${kernel_files} ${loop_files})
  add_dependencies(_cpu_${isa} generate)
  set_target_properties(_cpu_${isa} PROPERTIES PREFIX "" SUFFIX ".so")
  set(kernel_flags ${flags_${isa}} -fno-math-errno -fno-trapping-math -ffp-contract=off -fopenmp-simd)
  target_compile_options(_cpu_${isa} PRIVATE ${kernel_flags})
  target_precompile_headers(_cpu_${isa} PRIVATE csrc/cpu/kernel.h csrc/cpu/maths.h csrc/cpu/simd.h)
  file(GENERATE OUTPUT "${generated}/${isa}.flags" CONTENT "$<JOIN:${kernel_flags}, >\n")
  install(FILES "${generated}/${isa}.flags" DESTINATION rushlight/include)
  target_link_libraries(_cpu_${isa} PRIVATE Threads::Threads)
  if(RUSHLIGHT_OPENMP)
    find_package(OpenMP REQUIRED)
    target_link_libraries(_cpu_${isa} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  install(TARGETS _cpu_${isa} DESTINATION rushlight)
endforeach()

# The source that `explain` points to.
install(FILES ${loop_files} DESTINATION rushlight/sources/loops)
install(DIRECTORY csrc/cpu csrc/rules DESTINATION rushlight/sources FILES_MATCHING PATTERN "*.cpp")

# What users' own kernels, and those of `compile`, are compiled against, with the flags above.
install(FILES csrc/fused.h csrc/rushlight.h DESTINATION rushlight/include)
install(FILES csrc/core/backend.h csrc/core/error.h csrc/core/scalar_type.h csrc/core/small_vector.h
  DESTINATION rushlight/include/core)
install(FILES csrc/cpu/entry.h csrc/cpu/kernel.h csrc/cpu/maths.h csrc/cpu/odometer.h csrc/cpu/parallel.h
  csrc/cpu/simd.h DESTINATION rushlight/include/cpu)
