# add_es_library(ES_LINKABLE_AND_ALL_TARGET name OPP_PROTO_TARGET target OUTPUT_PATH folder)
#
# Makes `name` a target to link, with the Eager Style functions of the built-in operators and of
# those that the sources of `target` declare. They are headers, so nothing is compiled.
include_guard(GLOBAL)
set_property(GLOBAL PROPERTY TVM_ASCEND_CMAKE_DIR "${CMAKE_CURRENT_LIST_DIR}")

function(add_es_library)
  cmake_parse_arguments(ES "" "ES_LINKABLE_AND_ALL_TARGET;OPP_PROTO_TARGET;OUTPUT_PATH" "" ${ARGN})
  set(name "${ES_ES_LINKABLE_AND_ALL_TARGET}")
  get_property(here GLOBAL PROPERTY TVM_ASCEND_CMAKE_DIR)
  get_filename_component(home "${here}/../../.." ABSOLUTE)
  file(READ "${here}/python.txt" python)

  set(sources)
  get_target_property(kind ${ES_OPP_PROTO_TARGET} TYPE)
  if(NOT kind STREQUAL "INTERFACE_LIBRARY")
    get_target_property(listed ${ES_OPP_PROTO_TARGET} SOURCES)
    get_target_property(base ${ES_OPP_PROTO_TARGET} SOURCE_DIR)
    foreach(source IN LISTS listed)
      get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${base}")
      list(APPEND sources "${source}")
    endforeach()
  endif()
  add_custom_target(build_${name}
    COMMAND "${python}" -P -m tvm_ascend.cann.es_package ${name} "${ES_OUTPUT_PATH}" ${sources}
    VERBATIM)

  add_library(${name} INTERFACE)
  target_include_directories(${name} INTERFACE
    "${ES_OUTPUT_PATH}/include/${name}" "${home}/include/es/es_all" "${home}/include"
    "${home}/include/ge" "${home}/include/graph")
  target_link_directories(${name} INTERFACE "${home}/lib64")
  target_link_libraries(${name} INTERFACE -pthread)
  if(sources)
    add_dependencies(${name} build_${name})
    target_include_directories(${ES_OPP_PROTO_TARGET} PRIVATE "${home}/include")
    target_compile_features(${ES_OPP_PROTO_TARGET} PRIVATE cxx_std_17)
  endif()
endfunction()

# The target build_<name> writes the wheel in either case.
function(add_es_library_and_whl)
  add_es_library(${ARGN})
endfunction()
