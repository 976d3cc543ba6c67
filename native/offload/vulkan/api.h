// The part of Vulkan 1.2 that offloading uses, so that the build needs no SDK. Each name is
// Vulkan's without its prefix, and a test compares the layouts and numbers with Khronos's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ouzel::offload::vk {

using Handle = void*;  // of any object: all are 64 bits wide on a 64-bit system
using Flags = uint32_t;
using Bool = uint32_t;
using Result = int32_t;

constexpr uint32_t API_VERSION_1_2 = 1 << 22 | 2 << 12;
constexpr Result SUCCESS = 0, TIMEOUT = 2, ERROR_OUT_OF_HOST_MEMORY = -1,
                 ERROR_OUT_OF_DEVICE_MEMORY = -2, ERROR_DEVICE_LOST = -4,
                 ERROR_INCOMPATIBLE_DRIVER = -9;
constexpr uint32_t PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1, PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2,
                   PHYSICAL_DEVICE_TYPE_CPU = 4;
constexpr Flags QUEUE_GRAPHICS_BIT = 1, QUEUE_COMPUTE_BIT = 2, QUEUE_TRANSFER_BIT = 4;
constexpr Flags MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1, MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2,
                MEMORY_PROPERTY_HOST_COHERENT_BIT = 4;
constexpr Flags MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT = 2;
constexpr Flags EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT = 0x80;
constexpr Flags BUFFER_USAGE_TRANSFER_SRC_BIT = 1, BUFFER_USAGE_TRANSFER_DST_BIT = 2,
                BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20,
                BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT = 0x20000;
constexpr uint32_t SHARING_MODE_EXCLUSIVE = 0, SHARING_MODE_CONCURRENT = 1;
constexpr Flags SHADER_STAGE_COMPUTE_BIT = 0x20;
constexpr uint32_t PIPELINE_BIND_POINT_COMPUTE = 1;
constexpr Flags PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800, PIPELINE_STAGE_HOST_BIT = 0x4000;
constexpr Flags ACCESS_SHADER_WRITE_BIT = 0x40, ACCESS_HOST_READ_BIT = 0x2000;
constexpr Flags COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT = 1;

// The first two fields of most structures: its VkStructureType, and the next in its chain.
#define OUZEL_CHAINED(number) \
  uint32_t sType = number;    \
  const void* pNext = nullptr

struct ApplicationInfo {
  OUZEL_CHAINED(0);
  const char* pApplicationName = "Ouzel";
  uint32_t applicationVersion = 0;
  const char* pEngineName = nullptr;
  uint32_t engineVersion = 0, apiVersion = API_VERSION_1_2;
};

struct InstanceCreateInfo {
  OUZEL_CHAINED(1);
  Flags flags = 0;
  const ApplicationInfo* pApplicationInfo;
  uint32_t enabledLayerCount = 0;
  const char* const* ppEnabledLayerNames = nullptr;
  uint32_t enabledExtensionCount = 0;
  const char* const* ppEnabledExtensionNames = nullptr;
};

struct ExtensionProperties {
  char extensionName[256];
  uint32_t specVersion;
};

struct PhysicalDeviceProperties {
  uint32_t apiVersion, driverVersion, vendorID, deviceID, deviceType;
  char deviceName[256];
  uint8_t pipelineCacheUUID[16];
  uint64_t limits[63];
  uint32_t sparseProperties[5];
};

struct PhysicalDeviceProperties2 {
  OUZEL_CHAINED(1000059001);
  PhysicalDeviceProperties properties = {};
};

struct PhysicalDeviceDriverProperties {
  OUZEL_CHAINED(1000196000);
  uint32_t driverID = 0;
  char driverName[256] = {}, driverInfo[256] = {};
  uint8_t conformanceVersion[4] = {};
};

struct PhysicalDeviceExternalMemoryHostPropertiesEXT {
  OUZEL_CHAINED(1000178002);
  uint64_t minImportedHostPointerAlignment = 0;
};

struct PhysicalDeviceShaderIntegerDotProductProperties {
  OUZEL_CHAINED(1000280001);
  Bool unused_before[4] = {};
  Bool integerDotProduct4x8BitPackedSignedAccelerated = 0;
  Bool unused_after[25] = {};
};

struct PhysicalDeviceFeatures {
  Bool unused_before[40];
  Bool shaderInt64;
  Bool unused_after[14];
};

struct PhysicalDeviceFeatures2 {
  OUZEL_CHAINED(1000059000);
  PhysicalDeviceFeatures features = {};
};

struct PhysicalDeviceBufferDeviceAddressFeatures {
  OUZEL_CHAINED(1000257000);
  Bool bufferDeviceAddress = 0;
  Bool unused_after[2] = {};
};

struct PhysicalDeviceShaderIntegerDotProductFeatures {
  OUZEL_CHAINED(1000280000);
  Bool shaderIntegerDotProduct = 0;
};

struct MemoryType {
  Flags propertyFlags;
  uint32_t heapIndex;
};

struct MemoryHeap {
  uint64_t size;
  Flags flags;
};

struct PhysicalDeviceMemoryProperties {
  uint32_t memoryTypeCount;
  MemoryType memoryTypes[32];
  uint32_t memoryHeapCount;
  MemoryHeap memoryHeaps[16];
};

struct QueueFamilyProperties {
  Flags queueFlags;
  uint32_t queueCount, timestampValidBits, minImageTransferGranularity[3];
};

struct DeviceQueueCreateInfo {
  OUZEL_CHAINED(2);
  Flags flags = 0;
  uint32_t queueFamilyIndex, queueCount = 1;
  const float* pQueuePriorities;
};

struct DeviceCreateInfo {
  OUZEL_CHAINED(3);
  Flags flags = 0;
  uint32_t queueCreateInfoCount;
  const DeviceQueueCreateInfo* pQueueCreateInfos;
  uint32_t enabledLayerCount = 0;
  const char* const* ppEnabledLayerNames = nullptr;
  uint32_t enabledExtensionCount;
  const char* const* ppEnabledExtensionNames;
  const PhysicalDeviceFeatures* pEnabledFeatures = nullptr;
};

struct ExternalMemoryBufferCreateInfo {
  OUZEL_CHAINED(1000072000);
  Flags handleTypes = EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
};

struct BufferCreateInfo {
  OUZEL_CHAINED(12);
  Flags flags = 0;
  uint64_t size;
  Flags usage;
  uint32_t sharingMode, queueFamilyIndexCount;
  const uint32_t* pQueueFamilyIndices;
};

struct MemoryRequirements {
  uint64_t size, alignment;
  uint32_t memoryTypeBits;
};

struct MemoryHostPointerPropertiesEXT {
  OUZEL_CHAINED(1000178001);
  uint32_t memoryTypeBits = 0;
};

struct ImportMemoryHostPointerInfoEXT {
  OUZEL_CHAINED(1000178000);
  Flags handleType = EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
  void* pHostPointer;
};

struct MemoryAllocateFlagsInfo {
  OUZEL_CHAINED(1000060000);
  Flags flags = MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  uint32_t deviceMask = 0;
};

struct MemoryAllocateInfo {
  OUZEL_CHAINED(5);
  uint64_t allocationSize;
  uint32_t memoryTypeIndex;
};

struct BufferDeviceAddressInfo {
  OUZEL_CHAINED(1000244001);
  Handle buffer;
};

struct ShaderModuleCreateInfo {
  OUZEL_CHAINED(16);
  Flags flags = 0;
  size_t codeSize;
  const uint32_t* pCode;
};

struct PushConstantRange {
  Flags stageFlags;
  uint32_t offset, size;
};

struct PipelineLayoutCreateInfo {
  OUZEL_CHAINED(30);
  Flags flags = 0;
  uint32_t setLayoutCount = 0;
  const Handle* pSetLayouts = nullptr;
  uint32_t pushConstantRangeCount = 1;
  const PushConstantRange* pPushConstantRanges;
};

struct PipelineShaderStageCreateInfo {
  OUZEL_CHAINED(18);
  Flags flags = 0, stage = SHADER_STAGE_COMPUTE_BIT;
  Handle module;
  const char* pName = "main";
  const void* pSpecializationInfo = nullptr;
};

struct ComputePipelineCreateInfo {
  OUZEL_CHAINED(29);
  Flags flags = 0;
  PipelineShaderStageCreateInfo stage;
  Handle layout, basePipelineHandle = nullptr;
  int32_t basePipelineIndex = -1;
};

struct CommandPoolCreateInfo {
  OUZEL_CHAINED(39);
  Flags flags = 0;
  uint32_t queueFamilyIndex;
};

struct CommandBufferAllocateInfo {
  OUZEL_CHAINED(40);
  Handle commandPool;
  uint32_t level = 0, commandBufferCount = 1;
};

struct CommandBufferBeginInfo {
  OUZEL_CHAINED(42);
  Flags flags = COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  const void* pInheritanceInfo = nullptr;
};

struct BufferCopy {
  uint64_t srcOffset, dstOffset, size;
};

// Windows' headers define this name as a macro, so none of them may be included with this one.
struct MemoryBarrier {
  OUZEL_CHAINED(46);
  Flags srcAccessMask, dstAccessMask;
};

struct FenceCreateInfo {
  OUZEL_CHAINED(8);
  Flags flags = 0;
};

struct SemaphoreCreateInfo {
  OUZEL_CHAINED(9);
  Flags flags = 0;
};

struct SubmitInfo {
  OUZEL_CHAINED(4);
  uint32_t waitSemaphoreCount;
  const Handle* pWaitSemaphores;
  const Flags* pWaitDstStageMask;
  uint32_t commandBufferCount = 1;
  const Handle* pCommandBuffers;
  uint32_t signalSemaphoreCount;
  const Handle* pSignalSemaphores;
};

// X(result, name, parameters...)
// clang-format off
#define OUZEL_VULKAN_FUNCTIONS(X)                                                                  \
  X(void, DestroyInstance, Handle, const void*)                                                    \
  X(Result, EnumeratePhysicalDevices, Handle, uint32_t*, Handle*)                                  \
  X(Result, EnumerateDeviceExtensionProperties, Handle, const char*, uint32_t*,                    \
    ExtensionProperties*)                                                                          \
  X(void, GetPhysicalDeviceProperties, Handle, PhysicalDeviceProperties*)                          \
  X(void, GetPhysicalDeviceProperties2, Handle, PhysicalDeviceProperties2*)                        \
  X(void, GetPhysicalDeviceFeatures2, Handle, PhysicalDeviceFeatures2*)                            \
  X(void, GetPhysicalDeviceMemoryProperties, Handle, PhysicalDeviceMemoryProperties*)              \
  X(void, GetPhysicalDeviceQueueFamilyProperties, Handle, uint32_t*, QueueFamilyProperties*)       \
  X(Result, CreateDevice, Handle, const DeviceCreateInfo*, const void*, Handle*)                   \
  X(void, DestroyDevice, Handle, const void*)                                                      \
  X(void, GetDeviceQueue, Handle, uint32_t, uint32_t, Handle*)                                     \
  X(Result, CreateBuffer, Handle, const BufferCreateInfo*, const void*, Handle*)                   \
  X(void, DestroyBuffer, Handle, Handle, const void*)                                              \
  X(void, GetBufferMemoryRequirements, Handle, Handle, MemoryRequirements*)                        \
  X(Result, GetMemoryHostPointerPropertiesEXT, Handle, Flags, const void*,                         \
    MemoryHostPointerPropertiesEXT*)                                                               \
  X(Result, AllocateMemory, Handle, const MemoryAllocateInfo*, const void*, Handle*)               \
  X(void, FreeMemory, Handle, Handle, const void*)                                                 \
  X(Result, BindBufferMemory, Handle, Handle, Handle, uint64_t)                                    \
  X(uint64_t, GetBufferDeviceAddress, Handle, const BufferDeviceAddressInfo*)                      \
  X(Result, CreateShaderModule, Handle, const ShaderModuleCreateInfo*, const void*, Handle*)       \
  X(void, DestroyShaderModule, Handle, Handle, const void*)                                        \
  X(Result, CreatePipelineLayout, Handle, const PipelineLayoutCreateInfo*, const void*, Handle*)   \
  X(void, DestroyPipelineLayout, Handle, Handle, const void*)                                      \
  X(Result, CreateComputePipelines, Handle, Handle, uint32_t, const ComputePipelineCreateInfo*,    \
    const void*, Handle*)                                                                          \
  X(void, DestroyPipeline, Handle, Handle, const void*)                                            \
  X(Result, CreateCommandPool, Handle, const CommandPoolCreateInfo*, const void*, Handle*)         \
  X(void, DestroyCommandPool, Handle, Handle, const void*)                                         \
  X(Result, ResetCommandPool, Handle, Handle, Flags)                                               \
  X(Result, AllocateCommandBuffers, Handle, const CommandBufferAllocateInfo*, Handle*)             \
  X(Result, BeginCommandBuffer, Handle, const CommandBufferBeginInfo*)                             \
  X(Result, EndCommandBuffer, Handle)                                                              \
  X(void, CmdCopyBuffer, Handle, Handle, Handle, uint32_t, const BufferCopy*)                      \
  X(void, CmdBindPipeline, Handle, uint32_t, Handle)                                               \
  X(void, CmdPushConstants, Handle, Handle, Flags, uint32_t, uint32_t, const void*)                \
  X(void, CmdDispatch, Handle, uint32_t, uint32_t, uint32_t)                                       \
  X(void, CmdPipelineBarrier, Handle, Flags, Flags, Flags, uint32_t, const MemoryBarrier*,         \
    uint32_t, const void*, uint32_t, const void*)                                                  \
  X(Result, CreateFence, Handle, const FenceCreateInfo*, const void*, Handle*)                     \
  X(void, DestroyFence, Handle, Handle, const void*)                                               \
  X(Result, ResetFences, Handle, uint32_t, const Handle*)                                          \
  X(Result, WaitForFences, Handle, uint32_t, const Handle*, Bool, uint64_t)                        \
  X(Result, CreateSemaphore, Handle, const SemaphoreCreateInfo*, const void*, Handle*)             \
  X(void, DestroySemaphore, Handle, Handle, const void*)                                           \
  X(Result, QueueSubmit, Handle, uint32_t, const SubmitInfo*, Handle)                              \
  X(Result, QueueWaitIdle, Handle)
// clang-format on

}  // namespace ouzel::offload::vk
