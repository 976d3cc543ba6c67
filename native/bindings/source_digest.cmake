# The prompt cache is keyed by the sources that compute it, and not by the binary, so that one
# machine can use another's.
file(GLOB_RECURSE digested CONFIGURE_DEPENDS native/*.h native/*.cpp native/*.cuh native/*.cmake)
list(FILTER digested EXCLUDE REGEX "/native/tests/[^/]*(/[^/]*)?$")
list(APPEND digested ${PROJECT_SOURCE_DIR}/CMakeLists.txt)  # which has the compiler's flags
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${digested})
set(digest "")
foreach(path IN LISTS digested)
  file(SHA256 ${path} own)
  string(SHA256 digest ${digest}${own})
endforeach()
set_property(SOURCE native/bindings/source_digest.cpp
  PROPERTY COMPILE_DEFINITIONS OUZEL_SOURCE_DIGEST="${digest}")
