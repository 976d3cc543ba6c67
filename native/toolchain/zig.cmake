# A CMake toolchain for Zig, which holds Clang, a linker and each system's headers in one program.
# OUZEL_ZIG is that program, and OUZEL_ZIG_TARGET a target such as aarch64-macos.11.0.
set(OUZEL_ZIG "$ENV{OUZEL_ZIG}" CACHE FILEPATH "Zig's program")
set(OUZEL_ZIG_TARGET "$ENV{OUZEL_ZIG_TARGET}" CACHE STRING "What Zig compiles for")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES OUZEL_ZIG OUZEL_ZIG_TARGET)

file(TO_CMAKE_PATH "${OUZEL_ZIG}" zig)
set(CMAKE_CXX_COMPILER "${zig}" c++ --target=${OUZEL_ZIG_TARGET})
# Unlike Clang, Zig keeps debugging information and frame pointers unless it is told not to.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fomit-frame-pointer")
if(OUZEL_ZIG_TARGET MATCHES "linux")
  string(APPEND CMAKE_CXX_FLAGS_INIT " -idirafter /usr/include")  # for Debian's pyconfig.h
  # The module holds its own libc++, and could not catch what another library's `new` throws.
  set(CMAKE_MODULE_LINKER_FLAGS_INIT -Wl,-Bsymbolic)
endif()

# A machine without a compiler has no binutils either.
set(CMAKE_AR "${zig}" CACHE FILEPATH "")
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>" "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
set(CMAKE_STRIP "" CACHE FILEPATH "")
# CMake insists on these for Windows and macOS, but never runs them.
set(CMAKE_RC_COMPILER "${zig}" CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL "${zig}" CACHE FILEPATH "")
