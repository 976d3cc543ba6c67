target_sources(core PRIVATE native/platform/file.cpp native/platform/region.cpp)
