// A Vulkan loader that forwards to the one in REAL_VULKAN. It can pose as another GPU and fail, and
// it counts what the caller does wrong. The file FAULTY_VULKAN holds its State, which a test shares
// with its child processes.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace {

enum Fault : int64_t { kNone, kError, kLoss, kHang, kStall, kDrop, kCorruption, kSignal, kFreeze };

// faulty.py has the same fields, and explains them.
struct State {
  int64_t test_process;
  int64_t device_type, driver_version, has_copy_engine, heap_bytes, page_bytes;
  int64_t fault, code, countdown, strikes_child, strikes;
  int64_t child_launches, launches, objects, wrapped_ranges, own_bytes, misuses;
};

State* state;
std::map<std::string, PFN_vkVoidFunction> reals;
#define REAL(name) reinterpret_cast<PFN_vk##name>(reals.at("vk" #name))

std::map<VkDeviceMemory, std::span<uint32_t>> wrapped;
std::map<VkDeviceMemory, size_t> allocated;
std::map<VkFence, const void*> running;  // the marks of each launch that has not been awaited
const void* last_marks;                  // on lavapipe, a GPU's address is the host's

bool is_child() { return getpid() != state->test_process; }

void count(int64_t& counter, int64_t change) { counter += is_child() ? 0 : change; }

void misuse(const char* what) {
  std::fprintf(stderr, "misuse of Vulkan: %s\n", what);
  ++state->misuses;
}

// An error and a drop strike once, and the other faults last.
bool strikes(Fault fault) {
  if (state->fault != fault || is_child() != bool(state->strikes_child)) return false;
  if (state->countdown > 0) return --state->countdown, false;
  if (fault == kError || fault == kDrop) state->fault = kNone;
  return ++state->strikes;
}

bool is_readable(const void* byte) {
  static const int sink = memfd_create("sink", MFD_CLOEXEC);
  return pwrite(sink, byte, 1, 0) == 1;
}

void check_wrapped_memory() {
  for (const auto& [memory, words] : wrapped) {
    if (!is_readable(&words.front()) || !is_readable(&words.back())) {
      misuse("wrapped memory is not committed");
    }
  }
}

bool holds(std::span<uint32_t> words, const void* address) {
  return address >= words.data() && address < words.data() + words.size();
}

VkResult fallible(const auto& call) {
  if (strikes(kSignal)) {
    const rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    raise(int(state->code));
  }
  while (strikes(kFreeze)) sleep(1);
  return strikes(kError) ? VkResult(state->code) : call();
}

VkResult creating(const auto& call) {
  const VkResult result = fallible(call);
  count(state->objects, result == VK_SUCCESS);
  return result;
}

template <class Found>
Found* find_in_chain(const void* first, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(const_cast<void*>(first));
  while (link && link->sType != type) link = link->pNext;
  return reinterpret_cast<Found*>(link);
}

VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* callbacks,
                        VkInstance* out) {
  const int file = open(getenv("FAULTY_VULKAN"), O_RDWR);
  state = static_cast<State*>(
      mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  wrapped.clear(), running.clear();  // of a device that hung
  return creating([&] { return REAL(CreateInstance)(info, callbacks, out); });
}

void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* out) {
  REAL(GetPhysicalDeviceProperties)(device, out);
  if (state->device_type) out->deviceType = VkPhysicalDeviceType(state->device_type);
}

void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
  REAL(GetPhysicalDeviceProperties2)(device, out);
  if (state->device_type) out->properties.deviceType = VkPhysicalDeviceType(state->device_type);
  auto* driver = find_in_chain<VkPhysicalDeviceDriverProperties>(
      out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  if (driver) std::sprintf(driver->driverInfo, "version %d", int(state->driver_version));
  auto* speeds = find_in_chain<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  if (speeds) speeds->integerDotProduct4x8BitPackedSignedAccelerated = true;
  auto* host = find_in_chain<VkPhysicalDeviceExternalMemoryHostPropertiesEXT>(
      out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT);
  if (host && state->page_bytes) host->minImportedHostPointerAlignment = state->page_bytes;
}

void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                       VkPhysicalDeviceMemoryProperties* out) {
  REAL(GetPhysicalDeviceMemoryProperties)(device, out);
  if (state->heap_bytes) out->memoryHeaps[0].size = state->heap_bytes;
}

// A copy engine is a second family of queues. All its calls go to lavapipe's only one.
void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t* count,
                                            VkQueueFamilyProperties* out) {
  REAL(GetPhysicalDeviceQueueFamilyProperties)(device, count, out);
  if (!state->has_copy_engine) return;
  *count = 2;
  if (out) out[1] = out[0], out[1].queueFlags = VK_QUEUE_TRANSFER_BIT;
}

VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* callbacks, VkDevice* out) {
  if (info->queueCreateInfoCount != 1 + state->has_copy_engine) misuse("a queue is left out");
  VkDeviceCreateInfo own = *info;
  own.queueCreateInfoCount = 1;
  return creating([&] { return REAL(CreateDevice)(device, &own, callbacks, out); });
}

void GetDeviceQueue(VkDevice device, uint32_t, uint32_t index, VkQueue* out) {
  REAL(GetDeviceQueue)(device, 0, index, out);
}

VkResult CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo* info,
                           const VkAllocationCallbacks* callbacks, VkCommandPool* out) {
  VkCommandPoolCreateInfo own = *info;
  own.queueFamilyIndex = 0;
  return creating([&] { return REAL(CreateCommandPool)(device, &own, callbacks, out); });
}

VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                        const VkAllocationCallbacks* callbacks, VkDeviceMemory* out) {
  const VkResult result =
      creating([&] { return REAL(AllocateMemory)(device, info, callbacks, out); });
  if (result != VK_SUCCESS) return result;
  const size_t bytes = info->allocationSize;
  if (const auto* import = find_in_chain<VkImportMemoryHostPointerInfoEXT>(
          info, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT)) {
    if (state->page_bytes && (uintptr_t(import->pHostPointer) | bytes) % state->page_bytes) {
      misuse("wrapped memory is not aligned");
    }
    wrapped[*out] = {static_cast<uint32_t*>(import->pHostPointer), bytes / sizeof(uint32_t)};
    count(state->wrapped_ranges, 1);
    check_wrapped_memory();
  } else {
    count(state->own_bytes, allocated[*out] = bytes);
  }
  return result;
}

void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* callbacks) {
  check_wrapped_memory();
  if (const auto found = wrapped.extract(memory)) {
    for (const auto& [fence, marks] : running) {
      if (holds(found.mapped(), marks)) misuse("memory is freed while a launch may use it");
    }
    count(state->wrapped_ranges, -1);
  }
  if (const auto found = allocated.extract(memory)) count(state->own_bytes, -found.mapped());
  count(state->objects, -1);
  REAL(DeviceWaitIdle)(device);  // so that a misuse is counted, and does not crash
  REAL(FreeMemory)(device, memory, callbacks);
}

void CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                      uint32_t offset, uint32_t bytes, const void* launch) {
  last_marks = static_cast<const void* const*>(launch)[1];
  REAL(CmdPushConstants)(commands, layout, stages, offset, bytes, launch);
}

void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  ++(is_child() ? state->child_launches : state->launches);
  if (!strikes(kDrop)) REAL(CmdDispatch)(commands, x, y, z);
}

// Changes the last bit of each float that a launch writes to its staging memory.
void run_corrupted(VkQueue queue, const auto& submit) {
  std::span<uint32_t> staging;
  for (const auto& [memory, words] : wrapped) staging = holds(words, last_marks) ? words : staging;
  const std::vector<uint32_t> before(staging.begin(), staging.end());
  submit();
  REAL(QueueWaitIdle)(queue);
  for (size_t i = 0; i < staging.size(); ++i) {
    const bool is_float = staging[i] >> 23;  // and not a mark
    if (is_float && staging[i] != before[i]) staging[i] ^= 1;
  }
}

VkResult QueueWaitIdle(VkQueue queue) {
  running.clear();
  return REAL(QueueWaitIdle)(queue);
}

VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  check_wrapped_memory();
  if (strikes(kLoss)) return QueueWaitIdle(queue), VK_ERROR_DEVICE_LOST;
  const auto submit = [&] { return REAL(QueueSubmit)(queue, count, infos, fence); };
  return fallible([&] {
    if (fence) running[fence] = last_marks;
    return fence && strikes(kCorruption) ? (run_corrupted(queue, submit), VK_SUCCESS) : submit();
  });
}

VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
                       uint64_t nanoseconds) {
  if (strikes(kHang)) return REAL(DeviceWaitIdle)(device), VK_TIMEOUT;
  for (uint64_t waited = 0; strikes(kStall); waited += 1'000'000, usleep(1000)) {
    if (waited >= nanoseconds) return VK_TIMEOUT;
  }
  if (strikes(kLoss)) return running.clear(), REAL(DeviceWaitIdle)(device), VK_ERROR_DEVICE_LOST;
  const VkResult result =
      fallible([&] { return REAL(WaitForFences)(device, count, fences, all, nanoseconds); });
  if (result == VK_SUCCESS) running.erase(*fences);
  return result;
}

#define ENTRY(name, ...) \
  {"vk" #name, reinterpret_cast<PFN_vkVoidFunction>(PFN_vk##name(__VA_ARGS__))}
#define OWN(name) ENTRY(name, name)
#define THROUGH(guard, name) \
  ENTRY(name, [](auto... all) { return guard([&] { return REAL(name)(all...); }); })
#define DESTROYING(name) \
  ENTRY(name, [](auto... all) { count(state->objects, -1), REAL(name)(all...); })

// clang-format off
const std::map<std::string, PFN_vkVoidFunction> kReplacements = {
    OWN(CreateInstance), OWN(GetPhysicalDeviceProperties), OWN(GetPhysicalDeviceProperties2),
    OWN(GetPhysicalDeviceMemoryProperties), OWN(GetPhysicalDeviceQueueFamilyProperties),
    OWN(CreateDevice), OWN(GetDeviceQueue), OWN(CreateCommandPool), OWN(AllocateMemory),
    OWN(FreeMemory), OWN(CmdPushConstants), OWN(CmdDispatch), OWN(QueueSubmit), OWN(QueueWaitIdle),
    OWN(WaitForFences),

    THROUGH(fallible, EnumeratePhysicalDevices),
    THROUGH(fallible, EnumerateDeviceExtensionProperties),
    THROUGH(fallible, GetMemoryHostPointerPropertiesEXT), THROUGH(fallible, BindBufferMemory),
    THROUGH(fallible, AllocateCommandBuffers), THROUGH(fallible, ResetCommandPool),
    THROUGH(fallible, BeginCommandBuffer), THROUGH(fallible, EndCommandBuffer),
    THROUGH(fallible, ResetFences),

    THROUGH(creating, CreateBuffer), THROUGH(creating, CreateShaderModule),
    THROUGH(creating, CreatePipelineLayout), THROUGH(creating, CreateComputePipelines),
    THROUGH(creating, CreateFence), THROUGH(creating, CreateSemaphore),

    DESTROYING(DestroyInstance), DESTROYING(DestroyDevice), DESTROYING(DestroyCommandPool),
    DESTROYING(DestroyBuffer), DESTROYING(DestroyShaderModule), DESTROYING(DestroyPipelineLayout),
    DESTROYING(DestroyPipeline), DESTROYING(DestroyFence), DESTROYING(DestroySemaphore),
};
// clang-format on

}  // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(getenv("REAL_VULKAN"), RTLD_NOW), "vkGetInstanceProcAddr"));
  reals["vkDeviceWaitIdle"] = find(instance, "vkDeviceWaitIdle");
  const PFN_vkVoidFunction real = reals[name] = find(instance, name);
  return real && kReplacements.contains(name) ? kReplacements.at(name) : real;
}
