set(platform file.cpp region.cpp thread.cpp)
if(WIN32)
  list(APPEND platform windows/file.cpp windows/library.cpp windows/memory.cpp windows/thread.cpp)
  # Python does not look on PATH for the compiler's own libraries.
  if(NOT OUZEL_ZIG)  # which always links them in, and takes this flag to mean an archive
    target_link_options(core PUBLIC -static)
  endif()
elseif(APPLE)
  list(APPEND platform posix/posix.cpp posix/library.cpp posix/macos.cpp)
else()
  list(APPEND platform posix/posix.cpp posix/library.cpp posix/linux.cpp)
endif()
list(TRANSFORM platform PREPEND native/platform/)
target_sources(core PRIVATE ${platform})
