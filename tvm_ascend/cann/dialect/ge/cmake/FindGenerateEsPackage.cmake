include("${CMAKE_CURRENT_LIST_DIR}/generate_es_package.cmake")
set(GenerateEsPackage_FOUND TRUE)
