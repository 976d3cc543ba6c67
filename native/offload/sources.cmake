# Neither Vulkan nor Metal needs its SDK to build. The kernels are compiled already: see shaders/.
file(GLOB_RECURSE offload CONFIGURE_DEPENDS native/offload/*.cpp)
target_sources(core PRIVATE ${offload})
