cmake_minimum_required(VERSION 3.24)
project(tvm_ascend LANGUAGES CXX)

option(TVM_ASCEND_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Threads REQUIRED)
find_package(Python COMPONENTS Interpreter REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m tvm_ffi.config --cmakedir
  OUTPUT_VARIABLE tvm_ffi_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(tvm_ffi CONFIG REQUIRED)

set(native "${PROJECT_SOURCE_DIR}/tvm_ascend/runtime/native")
set(platform "${PROJECT_SOURCE_DIR}/op_strategies/platform")

# The script leaves an unchanged header alone, so that nothing is rebuilt without need.
# Without the "--", a path of Python that holds "=" would be taken for another variable.
add_custom_command(
  OUTPUT isa_tables.stamp
  BYPRODUCTS isa_tables.h
  COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${PROJECT_SOURCE_DIR}" --
          "${Python_EXECUTABLE}" -B "${native}/isa_tables.py" isa_tables.h
  COMMAND "${CMAKE_COMMAND}" -E touch isa_tables.stamp
  DEPENDS "${native}/isa_tables.py" "${platform}/isa.py" "${platform}/intrinsics.py"
          "${platform}/units.py"
  VERBATIM)
add_custom_target(isa_tables DEPENDS isa_tables.stamp)

add_library(settings INTERFACE)
add_dependencies(settings isa_tables)
target_include_directories(settings INTERFACE "${native}" "${PROJECT_BINARY_DIR}")
# Simulated memory is read as many types, and a fused multiply-add would round unlike the chip.
target_compile_options(settings INTERFACE
  -Wall -Wextra -fno-strict-aliasing -ffp-contract=off -fno-math-errno
  $<$<BOOL:${TVM_ASCEND_WERROR}>:-Werror>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${native}/*.cc")
file(GLOB simd_sources CONFIGURE_DEPENDS "${native}/simd/*.cc")
list(FILTER sources EXCLUDE REGEX "/native/simd/[^/]*$")

add_library(tvm_ascend SHARED ${sources})
target_link_libraries(tvm_ascend PRIVATE settings tvm_ffi::shared Threads::Threads)

# The inner loops are compiled once for each vector extension, and one set is chosen at run time.
function(add_simd name)
  if(simd_sources)
    add_library(simd_${name} OBJECT ${simd_sources})
    target_link_libraries(simd_${name} PRIVATE settings)
    target_compile_definitions(simd_${name} PRIVATE TVM_ASCEND_SIMD=${name})
    target_compile_options(simd_${name} PRIVATE -O3 -Wno-psabi ${ARGN})
    target_link_libraries(tvm_ascend PRIVATE simd_${name})
  endif()
endfunction()

add_simd(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_simd(avx2 -mavx2 -mfma -mf16c)
  add_simd(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()

# Programs that build graphs in C or C++ link this. It needs neither Python nor TVM.
set(cpp "${PROJECT_SOURCE_DIR}/tvm_ascend/cann")
add_library(tvm_ascend_es SHARED "${cpp}/es_library/builder.cc" "${cpp}/es_library/call.cc")
target_include_directories(tvm_ascend_es PRIVATE "${cpp}/include")
target_compile_options(tvm_ascend_es PRIVATE
  -O1 -Wall -Wextra $<$<BOOL:${TVM_ASCEND_WERROR}>:-Werror>)

# An Ascend C kernel links this, and so becomes a program that lists its own instructions.
file(GLOB recorder_sources CONFIGURE_DEPENDS "${cpp}/recorder/*.cc")
add_library(tvm_ascend_recorder SHARED ${recorder_sources})
target_include_directories(tvm_ascend_recorder PRIVATE "${cpp}/include")
target_link_libraries(tvm_ascend_recorder PRIVATE settings)
target_compile_options(tvm_ascend_recorder PRIVATE -O2)

# Importing tvm_ffi loads libtvm_ffi first, so the installed library needs no search path.
install(TARGETS tvm_ascend tvm_ascend_es tvm_ascend_recorder LIBRARY DESTINATION tvm_ascend/runtime)
