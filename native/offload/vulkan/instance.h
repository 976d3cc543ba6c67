// Vulkan's loader, and choosing a GPU.
#pragma once

#include "offload/gpu.h"
#include "offload/vulkan/api.h"

namespace ouzel::offload::vk {

constexpr const char* kHostMemoryExtension = "VK_EXT_external_memory_host";
constexpr const char* kIntegerDotExtension = "VK_KHR_shader_integer_dot_product";

// Throws Failure for an error.
void check(Result result);

struct PhysicalDevice {
  Handle handle;
  Facts facts;
  PhysicalDeviceMemoryProperties memory;
  // The queue families. A card's copy engine has one of its own, and so uploads while kernels run.
  uint32_t compute_family, upload_family;
};

class Instance {
 public:
  explicit Instance(const std::string& loader);
  ~Instance() { DestroyInstance(handle_, nullptr); }
  Instance(const Instance&) = delete;

  // A card, or else an integrated GPU, or else any that has what the kernels need.
  PhysicalDevice best_device() const;

#define OUZEL_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
  OUZEL_VULKAN_FUNCTIONS(OUZEL_POINTER)
#undef OUZEL_POINTER

 private:
  PhysicalDevice describe(Handle device) const;
  bool has_extension(Handle device, std::string_view name) const;
  void choose_families(PhysicalDevice& device) const;

  Handle handle_;
};

}  // namespace ouzel::offload::vk
