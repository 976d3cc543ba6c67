cmake_minimum_required(VERSION 3.21)
project(ouzel LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
option(OUZEL_TESTS "Build the native tests in place of the module")
set(OUZEL_SANITIZE "" CACHE STRING "The sanitizers to build them with")

if(MSVC)
  message(FATAL_ERROR "Ouzel needs GCC or Clang, and Visual C++ was chosen. Run `pip install .`, "
    "which fetches Clang.")
endif()

find_package(Threads REQUIRED)
if(OUZEL_TESTS)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -c "import gguf" RESULT_VARIABLE lacks_gguf ERROR_QUIET)
if(lacks_gguf)
  message(FATAL_ERROR "The build needs the gguf package. Run ${Python_EXECUTABLE} -m pip install gguf")
endif()

add_library(core STATIC
  native/runtime/bandwidth.cpp
  native/runtime/draw.cpp
  native/runtime/interleaving.cpp
  native/runtime/ops/attend.cpp
  native/runtime/ops/embed.cpp
  native/runtime/ops/experts.cpp
  native/runtime/ops/hyper_connections.cpp
  native/runtime/ops/latent.cpp
  native/runtime/ops/matmul.cpp
  native/runtime/ops/panels.cpp
  native/runtime/ops/recurrent.cpp
  native/runtime/ops/route.cpp
  native/runtime/ops/rows.cpp
  native/runtime/ops/vision.cpp
  native/runtime/runtime.cpp
  native/runtime/thread_pool.cpp
  native/store/eviction_policy.cpp
  native/store/expert_cache.cpp
  native/store/mirrors.cpp
  native/store/read_pool.cpp
  native/store/trunk.cpp
  native/text/bpe.cpp)
target_include_directories(core PUBLIC native)
target_link_libraries(core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# A compiler that fused operations by itself could give a row other bits in another loop.
target_compile_options(core PRIVATE -Wall -Wextra -fno-fast-math -ffp-contract=off -fno-math-errno)

include(native/kernels/sources.cmake)
include(native/offload/sources.cmake)
include(native/platform/sources.cmake)

if(OUZEL_SANITIZE)
  target_compile_options(core PUBLIC -O1 -g1 -fsanitize=${OUZEL_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(core PUBLIC -fsanitize=${OUZEL_SANITIZE})
endif()

if(OUZEL_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS native/tests/*.cpp)
  add_executable(native_tests ${tests})
  target_link_libraries(native_tests PRIVATE core)
  enable_testing()
  add_test(NAME native_tests COMMAND native_tests)
else()
  find_package(nanobind CONFIG REQUIRED)
  # It needs nothing of CUDA to build. The kernels are compiled where they run.
  file(GLOB gpu_sources CONFIGURE_DEPENDS native/gpu/*.cpp)
  add_library(gpu STATIC ${gpu_sources})
  target_compile_options(gpu PRIVATE -Wall -Wextra)
  target_link_libraries(gpu PUBLIC core)

  file(GLOB bindings CONFIGURE_DEPENDS native/bindings/*.cpp)
  nanobind_add_module(_native NB_STATIC NOSTRIP ${bindings})
  if(APPLE AND OUZEL_ZIG)  # which links no bundle, and cannot read nanobind's list of symbols
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
    set_property(TARGET _native PROPERTY LINK_OPTIONS LINKER:-undefined,dynamic_lookup)
  endif()
  target_link_libraries(_native PRIVATE gpu)
  include(native/bindings/source_digest.cmake)
  install(TARGETS _native LIBRARY DESTINATION ouzel)

  # These two are written among the sources, where the type checker and an editable install find
  # them. NVRTC needs the header that the kernels share with native/gpu.
  set(codebooks ${PROJECT_SOURCE_DIR}/src/ouzel/formats/_codebooks.py)
  write_codebooks(${codebooks})
  set(step_header ${PROJECT_SOURCE_DIR}/native/gpu/step.cuh)
  set(step_copy ${PROJECT_SOURCE_DIR}/src/ouzel/backends/cuda/kernels/_step.cuh)
  add_custom_command(OUTPUT ${step_copy} COMMAND ${CMAKE_COMMAND} -E copy ${step_header} ${step_copy}
    DEPENDS ${step_header} VERBATIM)
  add_custom_target(package_files ALL DEPENDS ${codebooks} ${step_copy})
  install(FILES ${codebooks} DESTINATION ouzel/formats)
  install(FILES ${step_copy} DESTINATION ouzel/backends/cuda/kernels)
endif()
