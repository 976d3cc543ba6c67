// A GPU through Vulkan. Kernels reach all memory by address, so there are no descriptors.
#include <cstring>
#include <functional>

#include "offload/vulkan/instance.h"

namespace ouzel::offload::vk {
namespace {

// An object, and the call that destroys it.
using Owned = std::unique_ptr<void, std::function<void(Handle)>>;

struct VulkanBuffer : Buffer {
  Owned memory, buffer;
};

Handle handle_of(const Buffer* buffer) {
  return static_cast<const VulkanBuffer*>(buffer)->buffer.get();
}

class VulkanGpu : public Gpu {
 public:
  explicit VulkanGpu(const std::string& loader) : vk_(loader), physical_(vk_.best_device()) {
    facts = physical_.facts;
    families_ = {physical_.compute_family};
    if (physical_.upload_family != families_[0]) families_.push_back(physical_.upload_family);
    create_device();
    const PushConstantRange range = {SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch)};
    layout_ =
        make(vk_.CreatePipelineLayout, vk_.DestroyPipelineLayout, {.pPushConstantRanges = &range});
    for (Lane& lane : lanes_) {
      lane.upload = make_commands(physical_.upload_family);
      lane.compute = make_commands(physical_.compute_family);
      lane.uploaded = make(vk_.CreateSemaphore, vk_.DestroySemaphore, {});
      lane.done = make(vk_.CreateFence, vk_.DestroyFence, {});
    }
  }

  void compile(Kernel kernel, std::string_view code) override {
    std::vector<uint32_t> words(code.size() / sizeof(uint32_t));
    std::memcpy(words.data(), code.data(), words.size() * sizeof(uint32_t));
    const Owned module = make(vk_.CreateShaderModule, vk_.DestroyShaderModule,
                              {.codeSize = words.size() * sizeof(uint32_t), .pCode = words.data()});
    const ComputePipelineCreateInfo info = {.stage = {.module = module.get()},
                                            .layout = layout_.get()};
    Handle pipeline;
    check(vk_.CreateComputePipelines(device(), nullptr, 1, &info, nullptr, &pipeline));
    pipelines_[kernel] = own(pipeline, vk_.DestroyPipeline);
  }

  std::unique_ptr<Buffer> wrap(std::span<uint8_t> pages) override {
    const ImportMemoryHostPointerInfoEXT import = {.pHostPointer = pages.data()};
    MemoryHostPointerPropertiesEXT properties;
    check(vk_.GetMemoryHostPointerPropertiesEXT(device(), import.handleType, pages.data(),
                                                &properties));
    return make_buffer(pages.size(), &import, properties.memoryTypeBits,
                       MEMORY_PROPERTY_HOST_COHERENT_BIT);
  }

  std::unique_ptr<Buffer> allocate(size_t bytes) override {
    return make_buffer(bytes, nullptr, ~0u, MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  }

  void submit(size_t index, const Batch& batch) override {
    Lane& lane = lanes_[index];
    const Handle fence = lane.done.get(), uploaded = lane.uploaded.get();
    check(vk_.ResetFences(device(), 1, &fence));
    record(lane.compute, [&](Handle commands) { add_launch(commands, batch); });
    if (batch.uploads.empty()) return send(lane.compute, nullptr, nullptr, fence);

    std::vector<BufferCopy> copies;
    for (const auto [offset, bytes] : batch.uploads) copies.push_back({offset, offset, bytes});
    record(lane.upload, [&](Handle commands) {
      vk_.CmdCopyBuffer(commands, handle_of(batch.staging), handle_of(batch.mirror),
                        uint32_t(copies.size()), copies.data());
    });
    send(lane.upload, nullptr, uploaded, nullptr);
    try {
      send(lane.compute, uploaded, nullptr, fence);
    } catch (const Failure&) {
      vk_.QueueWaitIdle(lane.upload.queue);  // since the caller may now free the buffers
      throw;
    }
  }

  bool wait(size_t lane, double seconds) override {
    const Handle fence = lanes_[lane].done.get();
    const Result result = vk_.WaitForFences(device(), 1, &fence, true, uint64_t(seconds * 1e9));
    // After any error but a loss, the batch may still be running.
    if (result < SUCCESS) vk_.QueueWaitIdle(lanes_[lane].compute.queue);
    check(result);
    return result != TIMEOUT;
  }

 private:
  struct Commands {
    Owned pool;
    Handle buffer, queue;
  };

  struct Lane {
    Commands upload, compute;
    Owned uploaded, done;  // a semaphore, and a fence
  };

  using Destroy = void (*)(Handle, Handle, const void*);

  Handle device() const { return device_.get(); }

  Owned own(Handle object, Destroy destroy) const {
    return {object, [device = device(), destroy](Handle own) { destroy(device, own, nullptr); }};
  }

  template <class Info>
  Owned make(Result (*create)(Handle, const Info*, const void*, Handle*), Destroy destroy,
             const Info& info) const {
    Handle object;
    check(create(device(), &info, nullptr, &object));
    return own(object, destroy);
  }

  void create_device() {
    const float priority = 0.5f;
    std::vector<DeviceQueueCreateInfo> queues;
    for (uint32_t family : families_) {
      queues.push_back({.queueFamilyIndex = family, .pQueuePriorities = &priority});
    }
    const PhysicalDeviceShaderIntegerDotProductFeatures dot = {.shaderIntegerDotProduct = true};
    const PhysicalDeviceBufferDeviceAddressFeatures addresses = {
        .pNext = facts.has_integer_dot ? &dot : nullptr, .bufferDeviceAddress = true};
    PhysicalDeviceFeatures2 features = {.pNext = &addresses};
    features.features.shaderInt64 = true;
    const char* extensions[] = {kHostMemoryExtension, kIntegerDotExtension};
    const DeviceCreateInfo info = {.pNext = &features,
                                   .queueCreateInfoCount = uint32_t(queues.size()),
                                   .pQueueCreateInfos = queues.data(),
                                   .enabledExtensionCount = facts.has_integer_dot ? 2u : 1u,
                                   .ppEnabledExtensionNames = extensions};
    Handle handle;
    check(vk_.CreateDevice(physical_.handle, &info, nullptr, &handle));
    device_ = {handle, [this](Handle own) { vk_.DestroyDevice(own, nullptr); }};
  }

  Commands make_commands(uint32_t family) const {
    Commands commands = {};
    commands.pool =
        make(vk_.CreateCommandPool, vk_.DestroyCommandPool, {.queueFamilyIndex = family});
    const CommandBufferAllocateInfo info = {.commandPool = commands.pool.get()};
    check(vk_.AllocateCommandBuffers(device(), &info, &commands.buffer));
    vk_.GetDeviceQueue(device(), family, 0, &commands.queue);
    return commands;
  }

  // The first of some types of memory, given as bits, that has a property.
  uint32_t memory_type(uint32_t types, Flags property) const {
    for (uint32_t i = 0; i < physical_.memory.memoryTypeCount; ++i) {
      if (types >> i & 1 && physical_.memory.memoryTypes[i].propertyFlags & property) return i;
    }
    throw Failure("its driver has no suitable kind of memory");
  }

  std::unique_ptr<Buffer> make_buffer(size_t bytes, const ImportMemoryHostPointerInfoEXT* import,
                                      uint32_t types, Flags property) const {
    auto made = std::make_unique<VulkanBuffer>();
    const ExternalMemoryBufferCreateInfo external;
    made->buffer = make(
        vk_.CreateBuffer, vk_.DestroyBuffer,
        {.pNext = import ? &external : nullptr,
         .size = bytes,
         .usage = BUFFER_USAGE_TRANSFER_SRC_BIT | BUFFER_USAGE_TRANSFER_DST_BIT |
                  BUFFER_USAGE_STORAGE_BUFFER_BIT | BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
         .sharingMode = families_.size() > 1 ? SHARING_MODE_CONCURRENT : SHARING_MODE_EXCLUSIVE,
         .queueFamilyIndexCount = uint32_t(families_.size()),
         .pQueueFamilyIndices = families_.data()});
    MemoryRequirements needs;
    vk_.GetBufferMemoryRequirements(device(), made->buffer.get(), &needs);
    if (import && needs.size > bytes) throw Failure("its driver cannot share whole pages");

    const MemoryAllocateFlagsInfo with_address = {.pNext = import};
    made->memory = make(vk_.AllocateMemory, vk_.FreeMemory,
                        {.pNext = &with_address,
                         .allocationSize = import ? bytes : needs.size,
                         .memoryTypeIndex = memory_type(types & needs.memoryTypeBits, property)});
    check(vk_.BindBufferMemory(device(), made->buffer.get(), made->memory.get(), 0));
    const BufferDeviceAddressInfo info = {.buffer = made->buffer.get()};
    made->address = vk_.GetBufferDeviceAddress(device(), &info);
    return made;
  }

  void record(const Commands& commands, const auto& add) const {
    const CommandBufferBeginInfo info;
    check(vk_.ResetCommandPool(device(), commands.pool.get(), 0));
    check(vk_.BeginCommandBuffer(commands.buffer, &info));
    add(commands.buffer);
    check(vk_.EndCommandBuffer(commands.buffer));
  }

  void add_launch(Handle commands, const Batch& batch) const {
    vk_.CmdBindPipeline(commands, PIPELINE_BIND_POINT_COMPUTE, pipelines_[batch.kernel].get());
    vk_.CmdPushConstants(commands, layout_.get(), SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch),
                         &batch.launch);
    vk_.CmdDispatch(commands, batch.tasks, 1, 1);
    const MemoryBarrier barrier = {.srcAccessMask = ACCESS_SHADER_WRITE_BIT,
                                   .dstAccessMask = ACCESS_HOST_READ_BIT};
    vk_.CmdPipelineBarrier(commands, PIPELINE_STAGE_COMPUTE_SHADER_BIT, PIPELINE_STAGE_HOST_BIT, 0,
                           1, &barrier, 0, nullptr, 0, nullptr);
  }

  // Each of the three may be null.
  void send(const Commands& commands, Handle awaited, Handle signalled, Handle fence) const {
    const SubmitInfo info = {.waitSemaphoreCount = awaited ? 1u : 0u,
                             .pWaitSemaphores = &awaited,
                             .pWaitDstStageMask = &PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                             .pCommandBuffers = &commands.buffer,
                             .signalSemaphoreCount = signalled ? 1u : 0u,
                             .pSignalSemaphores = &signalled};
    check(vk_.QueueSubmit(commands.queue, 1, &info, fence));
  }

  Instance vk_;
  PhysicalDevice physical_;
  std::vector<uint32_t> families_;
  Owned device_, layout_, pipelines_[kKernels];
  Lane lanes_[kLanes];
};

}  // namespace
}  // namespace ouzel::offload::vk

namespace ouzel::offload {

std::unique_ptr<Gpu> open_vulkan(const std::string& loader) {
  return std::make_unique<vk::VulkanGpu>(loader);
}

}  // namespace ouzel::offload
