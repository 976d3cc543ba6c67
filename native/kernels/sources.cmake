include(CheckCXXCompilerFlag)
include(CheckCXXSourceRuns)

set(OUZEL_INSTRUCTION_SETS "auto" CACHE STRING
  "The kernels to build beside the portable ones: auto, or any of avx2;avx_vnni;avx512;neon")
option(OUZEL_SIMDE "For tests: emulate the VNNI instruction sets on AVX2")

target_sources(core PRIVATE
  native/kernels/elementary.cpp native/kernels/kernels.cpp native/kernels/portable/kernels.cpp)
if(OUZEL_SANITIZE)
  set_property(SOURCE native/kernels/portable/kernels.cpp
    APPEND PROPERTY COMPILE_DEFINITIONS OUZEL_PLAIN_CODE)
endif()

# The codebooks are part of the GGUF format, and come from its Python package.
function(write_codebooks file)
  set(script ${PROJECT_SOURCE_DIR}/native/kernels/write_codebooks.py)
  add_custom_command(OUTPUT ${file} COMMAND ${Python_EXECUTABLE} ${script} ${file}
    DEPENDS ${script} VERBATIM)
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
write_codebooks(${generated}/codebooks.h)
target_sources(core PRIVATE ${generated}/codebooks.h)
target_include_directories(core PRIVATE ${generated})

# Builds one folder, and nothing else, with the given flags. It runs only where cpu.h allows.
function(add_instruction_set name)
  if(NOT OUZEL_INSTRUCTION_SETS STREQUAL "auto")
    if(NOT name IN_LIST OUZEL_INSTRUCTION_SETS)
      return()
    endif()
  else()
    list(GET ARGN -1 newest_flag)
    check_cxx_compiler_flag(${newest_flag} OUZEL_COMPILES_${name})
    if(NOT OUZEL_COMPILES_${name})
      return()
    endif()
    # A sanitizer learns nothing from code that cannot run here, and is slow to build it.
    if(OUZEL_SANITIZE AND NOT OUZEL_SIMDE AND NOT CMAKE_CROSSCOMPILING)
      set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/native)
      check_cxx_source_runs(
        "#include <kernels/cpu.h>\nint main() { return !ouzel::runs_${name}(); }" OUZEL_RUNS_${name})
      if(NOT OUZEL_RUNS_${name})
        return()
      endif()
    endif()
  endif()
  set(source native/kernels/${name}/kernels.cpp)
  target_sources(core PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
  string(TOUPPER OUZEL_${name} macro)
  set_property(SOURCE native/kernels/kernels.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mfma -mf16c -mavx2)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Left to itself, GCC gathers a block's prefetches into one burst, which stalls the arithmetic.
    list(PREPEND avx2 -fno-schedule-insns2)
    set(vnni -fno-tree-ter)
    if(MINGW)  # where it aligns the stack to only 16 bytes, yet spills with aligned moves
      list(PREPEND avx2 -Wa,-muse-unaligned-vector-move)
    endif()
  else()
    # Clang's scheduler hoists loads until attention's sums no longer fit in registers. Without a
    # frame pointer it does not align what it spills, which may then straddle two pages.
    list(PREPEND avx2 -mllvm -enable-misched=false -fno-omit-frame-pointer)
  endif()
  if(NOT OUZEL_SANITIZE)  # which would learn nothing from a second copy
    target_sources(core PRIVATE native/kernels/portable/fused.cpp)
    set_source_files_properties(native/kernels/portable/fused.cpp PROPERTIES COMPILE_OPTIONS -mfma)
    set_property(SOURCE native/kernels/kernels.cpp APPEND PROPERTY COMPILE_DEFINITIONS OUZEL_FUSED)
  endif()
  add_instruction_set(avx2 ${avx2})
  if(OUZEL_SIMDE)
    set(emulated -I${PROJECT_SOURCE_DIR}/native/tests/simde -Wno-psabi ${avx2})
    add_instruction_set(avx_vnni ${emulated})
    add_instruction_set(avx512 ${emulated})
    set_property(SOURCE native/kernels/kernels.cpp APPEND PROPERTY COMPILE_DEFINITIONS OUZEL_SIMDE)
  else()
    add_instruction_set(avx_vnni ${vnni} ${avx2} -mavxvnni)
    add_instruction_set(avx512 ${vnni} ${avx2}
      -mavx512f -mavx512vl -mavx512bw -mavx512dq -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  set(dot_products -march=armv8.2-a+dotprod)
  if(OUZEL_ZIG)  # which has its own names for CPUs
    set(dot_products -mcpu=baseline+dotprod)
  endif()
  # GCC's first scheduling pass hoists loads until attention's sums no longer fit in registers.
  add_instruction_set(neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns> ${dot_products})
endif()
