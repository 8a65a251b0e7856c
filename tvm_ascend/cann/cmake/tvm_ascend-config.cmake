# tvm_ascend::headers serves passes and kernels, and tvm_ascend::es programs in Eager Style.
# The command gives the flags, as it writes the built-in operators' headers on demand.

# The hint is the environment that holds lib/pythonX.Y/site-packages/tvm_ascend/cann/cmake.
get_filename_component(_tvm_ascend_prefix "${CMAKE_CURRENT_LIST_DIR}/../../../../../.." ABSOLUTE)
find_program(TVM_ASCEND_COMMAND tvm-ascend HINTS "${_tvm_ascend_prefix}/bin" REQUIRED)

if(NOT TARGET tvm_ascend::headers)
  foreach(_tvm_ascend_kind cflags ldflags)
    execute_process(COMMAND "${TVM_ASCEND_COMMAND}" --${_tvm_ascend_kind}
      OUTPUT_VARIABLE _tvm_ascend_text COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(_tvm_ascend_${_tvm_ascend_kind} UNIX_COMMAND "${_tvm_ascend_text}")
  endforeach()

  add_library(tvm_ascend::headers INTERFACE IMPORTED)
  target_compile_options(tvm_ascend::headers INTERFACE ${_tvm_ascend_cflags})
  get_property(_tvm_ascend_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CXX IN_LIST _tvm_ascend_languages)
    target_compile_features(tvm_ascend::headers INTERFACE cxx_std_17)
  endif()

  add_library(tvm_ascend::es INTERFACE IMPORTED)
  target_link_libraries(tvm_ascend::es INTERFACE tvm_ascend::headers ${_tvm_ascend_ldflags})
endif()
