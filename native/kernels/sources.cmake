target_sources(core PRIVATE native/kernels/kernels.cpp native/kernels/portable/kernels.cpp)

# Only this file is built for AVX2, and it runs only where the CPU has it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(core PRIVATE native/kernels/avx2/kernels.cpp)
  target_compile_definitions(core PRIVATE OUZEL_X86)
  # Left to itself, GCC gathers a block's prefetches into one burst, which stalls the arithmetic.
  set(keep_order "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter;-fno-schedule-insns2>")
  set_source_files_properties(native/kernels/avx2/kernels.cpp
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c;${keep_order}")
endif()
