#include "offload/vulkan/instance.h"

#include <algorithm>
#include <optional>

#include "platform/library.h"

namespace ouzel::offload::vk {
namespace {

// Calls one of the functions that first count some items, and then list them.
template <class Item>
std::vector<Item> list(const auto& enumerate) {
  uint32_t count = 0;
  enumerate(&count, nullptr);
  std::vector<Item> items(count);
  enumerate(&count, items.data());
  items.resize(count);
  return items;
}

// The size of the first heap that has memory with these properties.
size_t heap_bytes(const PhysicalDeviceMemoryProperties& memory, Flags properties) {
  for (const MemoryType& type : std::span(memory.memoryTypes, memory.memoryTypeCount)) {
    if (type.propertyFlags & properties) return memory.memoryHeaps[type.heapIndex].size;
  }
  return 0;
}

int rank(const Facts& facts) { return facts.is_software ? 0 : (facts.is_unified ? 1 : 2); }

}  // namespace

void check(Result result) {
  if (result >= SUCCESS) return;
  if (result == ERROR_DEVICE_LOST) throw Failure("its driver lost it");
  if (result == ERROR_OUT_OF_HOST_MEMORY || result == ERROR_OUT_OF_DEVICE_MEMORY) {
    throw Failure("its driver ran out of memory");
  }
  throw Failure("its driver gave error " + std::to_string(result));
}

Instance::Instance(const std::string& loader) {
  void* library = open_library(loader.c_str());
  const auto find = reinterpret_cast<void* (*)(Handle, const char*)>(
      library ? find_symbol(library, "vkGetInstanceProcAddr") : nullptr);
  if (!find) throw Failure("Vulkan is not installed");
  const auto create = reinterpret_cast<Result (*)(const InstanceCreateInfo*, const void*, Handle*)>(
      find(nullptr, "vkCreateInstance"));
  const ApplicationInfo application;
  const InstanceCreateInfo info = {.pApplicationInfo = &application};
  const Result result = create(&info, nullptr, &handle_);
  if (result == ERROR_INCOMPATIBLE_DRIVER) throw Failure("no Vulkan driver is installed");
  check(result);

  bool has_all = true;
#define OUZEL_FIND(result, name, ...) \
  has_all &= bool(name = reinterpret_cast<decltype(name)>(find(handle_, "vk" #name)));
  OUZEL_VULKAN_FUNCTIONS(OUZEL_FIND)
#undef OUZEL_FIND
  if (has_all) return;
  DestroyInstance(handle_, nullptr);
  throw Failure(std::string("no driver has Vulkan 1.2 and ") + kHostMemoryExtension);
}

PhysicalDevice Instance::best_device() const {
  std::optional<PhysicalDevice> best;
  std::string refusal = "Vulkan finds no GPU";
  for (Handle handle :
       list<Handle>([&](auto... out) { check(EnumeratePhysicalDevices(handle_, out...)); })) {
    try {
      const PhysicalDevice device = describe(handle);
      if (!best || rank(device.facts) > rank(best->facts)) best = device;
    } catch (const Failure& failure) {
      refusal = failure.what();
    }
  }
  if (!best) throw Failure(refusal);
  return *best;
}

PhysicalDevice Instance::describe(Handle handle) const {
  PhysicalDeviceProperties basics;
  GetPhysicalDeviceProperties(handle, &basics);
  const auto require = [&](bool has, const char* feature) {
    if (!has) throw Failure(std::string("the ") + basics.deviceName + " lacks " + feature);
  };
  require(basics.apiVersion >= API_VERSION_1_2, "Vulkan 1.2");
  require(has_extension(handle, kHostMemoryExtension), kHostMemoryExtension);
  const bool knows_dot = has_extension(handle, kIntegerDotExtension);

  PhysicalDeviceShaderIntegerDotProductFeatures dot;
  PhysicalDeviceBufferDeviceAddressFeatures addresses = {.pNext = knows_dot ? &dot : nullptr};
  PhysicalDeviceFeatures2 features = {.pNext = &addresses};
  GetPhysicalDeviceFeatures2(handle, &features);
  require(addresses.bufferDeviceAddress, "buffer device addresses");
  require(features.features.shaderInt64, "64-bit integers");

  PhysicalDeviceShaderIntegerDotProductProperties speeds;
  PhysicalDeviceExternalMemoryHostPropertiesEXT host = {.pNext = knows_dot ? &speeds : nullptr};
  PhysicalDeviceDriverProperties driver = {.pNext = &host};
  PhysicalDeviceProperties2 properties = {.pNext = &driver};
  GetPhysicalDeviceProperties2(handle, &properties);

  PhysicalDevice device = {};
  device.handle = handle;
  GetPhysicalDeviceMemoryProperties(handle, &device.memory);
  Facts& facts = device.facts;
  facts.name = basics.deviceName;
  facts.driver = std::string(driver.driverName) + " " + driver.driverInfo;
  facts.is_software = basics.deviceType == PHYSICAL_DEVICE_TYPE_CPU;
  facts.is_unified = facts.is_software || basics.deviceType == PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  facts.has_integer_dot =
      dot.shaderIntegerDotProduct &&
      (speeds.integerDotProduct4x8BitPackedSignedAccelerated || facts.is_software);
  facts.own_bytes = heap_bytes(device.memory, MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  facts.most_wrapped_bytes = heap_bytes(device.memory, MEMORY_PROPERTY_HOST_COHERENT_BIT) / 4 * 3;
  facts.page_bytes = host.minImportedHostPointerAlignment;
  choose_families(device);
  return device;
}

bool Instance::has_extension(Handle device, std::string_view name) const {
  const auto extensions = list<ExtensionProperties>(
      [&](auto... out) { check(EnumerateDeviceExtensionProperties(device, nullptr, out...)); });
  return std::ranges::any_of(extensions, [&](auto& one) { return name == one.extensionName; });
}

// A queue without graphics leaves the desktop its turns.
void Instance::choose_families(PhysicalDevice& device) const {
  const auto families = list<QueueFamilyProperties>(
      [&](auto... out) { GetPhysicalDeviceQueueFamilyProperties(device.handle, out...); });
  const auto find = [&](Flags wanted, Flags unwanted, size_t otherwise) {
    const auto found = std::ranges::find_if(families, [&](const QueueFamilyProperties& family) {
      return (family.queueFlags & (wanted | unwanted)) == wanted;
    });
    return uint32_t(found == families.end() ? otherwise : found - families.begin());
  };
  device.compute_family =
      find(QUEUE_COMPUTE_BIT, QUEUE_GRAPHICS_BIT, find(QUEUE_COMPUTE_BIT, 0, 0));
  device.upload_family =
      find(QUEUE_TRANSFER_BIT, QUEUE_GRAPHICS_BIT | QUEUE_COMPUTE_BIT, device.compute_family);
}

}  // namespace ouzel::offload::vk
