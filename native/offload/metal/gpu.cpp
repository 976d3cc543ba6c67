// The GPU of Apple silicon, through Metal. Kernels reach all memory by address.
#include "offload/gpu.h"

#include <deque>
#include <system_error>

#include "offload/metal/waiter.h"

namespace ouzel::offload::mtl {
namespace {

constexpr OperatingSystemVersion kOldestSystem = {15, 0, 0};  // which has kSetMathMode
constexpr size_t kPageBytes = 16 << 10;

struct MetalBuffer : offload::Buffer {
  Owned<mtl::Buffer> buffer;
};

const Resource* resource_of(const offload::Buffer* buffer) {
  return static_cast<const MetalBuffer*>(buffer)->buffer.get();
}

class MetalGpu : public Gpu {
 public:
  explicit MetalGpu(const std::vector<std::string>& libraries) : objc_(libraries) {
    const Pool pool(objc_);
    // This comes first, since an older system would abort on a selector that it does not know.
    ProcessInfo* process = objc_.send(kProcessInfoClass, kProcessInfo);
    facts.driver = "macOS " + objc_.text(objc_.send(process, kSystemVersion));  // with its build
    if (!objc_.send(process, kIsSystemAtLeast, kOldestSystem)) {
      throw Failure("Metal needs macOS 15 or newer, and this is " + facts.driver);
    }

    device_ = find_device();
    facts.name = objc_.text(objc_.send(device(), kName));
    facts.is_unified = true;
    facts.page_bytes = kPageBytes;
    // The rest is for the staging memory, and for other programs.
    facts.most_wrapped_bytes = objc_.send(device(), kMaxWorkingSet) / 4 * 3;

    queue_ = objc_.own(objc_.send(device(), kNewCommandQueue));
    if (!queue_) throw Failure("Metal gave it no command queue");
    try {
      while (waiters_.size() < kLanes) waiters_.emplace_back(objc_);
    } catch (const std::system_error& error) {
      throw Failure(error.what());
    }
  }

  void compile(Kernel kernel, std::string_view code) override {
    const Pool pool(objc_);
    const std::string name = kKernelNames[kernel];
    const auto refusal = [&](const std::string& reason) {
      return Failure("Metal cannot run the kernel " + name + ": " + reason);
    };

    const auto options = objc_.own(objc_.make(kCompileOptionsClass));
    objc_.send(options.get(), kSetLanguageVersion, LanguageVersion::k3_2);
    objc_.send(options.get(), kSetMathMode, MathMode::kSafe);
    objc_.send(options.get(), kSetMathFunctions, MathFloatingPointFunctions::kPrecise);
    String* source = objc_.string(std::string(code));
    Error* error = nullptr;  // which warnings set too
    const auto library =
        objc_.own(objc_.send(device(), kNewLibrary, source, options.get(), &error));
    if (!library) throw refusal(objc_.explain(error));
    const auto function = objc_.own(objc_.send(library.get(), kNewFunction, objc_.string(name)));
    if (!function) throw refusal("its source does not define it");

    error = nullptr;
    auto pipeline = objc_.own(objc_.send(device(), kNewPipeline, function.get(), &error));
    if (!pipeline) throw refusal(objc_.explain(error));
    // Metal would drop a launch that is over either limit, and report nothing.
    if (objc_.send(pipeline.get(), kMaxThreads) < kGroupThreads) {
      throw refusal("a threadgroup cannot have " + std::to_string(kGroupThreads) + " threads");
    }
    const size_t shared_bytes = objc_.send(pipeline.get(), kThreadgroupMemory);
    if (shared_bytes > objc_.send(device(), kMaxThreadgroupMemory)) {
      throw refusal("a threadgroup cannot have " + std::to_string(shared_bytes) + " bytes");
    }
    pipelines_[kernel] = std::move(pipeline);
  }

  std::unique_ptr<offload::Buffer> wrap(std::span<uint8_t> pages) override {
    const Pool pool(objc_);
    auto made = std::make_unique<MetalBuffer>();
    if (pages.size() <= objc_.send(device(), kMaxBufferLength)) {
      made->buffer = objc_.own(objc_.send(device(), kNewBuffer, pages.data(), pages.size(),
                                          ResourceOptions::kStorageModeShared, nullptr));
    }
    if (!made->buffer) {
      throw Failure("Metal cannot share " + std::to_string(pages.size()) + " bytes with it");
    }
    made->address = objc_.send(made->buffer.get(), kGpuAddress);
    return made;
  }

  std::unique_ptr<offload::Buffer> allocate(size_t) override {
    throw Failure("it has no memory of its own");
  }

  void submit(size_t lane, const Batch& batch) override {
    const Pool pool(objc_);
    std::vector<const Resource*> slabs;
    for (const offload::Buffer* slab : batch.slabs) slabs.push_back(resource_of(slab));
    const Resource* staging = resource_of(batch.staging);

    // Metal may keep a command buffer for a while after it has ended. One that retained its slabs
    // would keep them wired then, when their pages may have been decommitted.
    auto commands = objc_.retain(objc_.send(queue_.get(), kUnretainingCommandBuffer));
    ComputeCommandEncoder* encoder = objc_.send(commands.get(), kEncoder);
    if (!encoder) throw Failure("Metal takes no more commands for it");
    objc_.send(encoder, kSetPipeline, pipelines_[batch.kernel].get());
    objc_.send(encoder, kSetBytes, &batch.launch, sizeof(Launch), 0);
    objc_.send(encoder, kUseResources, &staging, 1, ResourceUsage::kRead | ResourceUsage::kWrite);
    if (!slabs.empty()) {
      objc_.send(encoder, kUseResources, slabs.data(), slabs.size(), ResourceUsage::kRead);
    }
    objc_.send(encoder, kDispatch, Size{batch.tasks, 1, 1}, Size{kGroupThreads, 1, 1});
    objc_.send(encoder, kEndEncoding);
    objc_.send(commands.get(), kCommit);
    waiters_[lane].watch(std::move(commands));
  }

  bool wait(size_t lane, double seconds) override {
    const Owned<CommandBuffer> commands = waiters_[lane].wait(seconds);
    if (!commands) return false;
    const Pool pool(objc_);
    if (objc_.send(commands.get(), kStatus) == CommandBufferStatus::kCompleted) return true;
    throw Failure("Metal stopped its work: " + objc_.explain(objc_.send(commands.get(), kError)));
  }

 private:
  Device* device() const { return device_.get(); }

  // The default device is only a last resort, as a process without a window server may have none.
  Owned<Device> find_device() const {
    std::vector<Owned<Device>> devices;
    const auto all = objc_.own(objc_.call(kCopyAllDevices));
    for (UInteger i = 0; i < objc_.send(all.get(), kCount); ++i) {
      devices.push_back(objc_.retain(static_cast<Device*>(objc_.send(all.get(), kObjectAt, i))));
    }
    if (devices.empty()) devices.push_back(objc_.own(objc_.call(kCreateSystemDefaultDevice)));
    if (!devices[0]) throw Failure("Metal finds no GPU");

    for (Owned<Device>& device : devices) {
      if (objc_.send(device.get(), kSupportsFamily, GPUFamily::kApple7) &&
          objc_.send(device.get(), kHasUnifiedMemory)) {
        return std::move(device);
      }
    }
    const std::string name = objc_.text(objc_.send(devices[0].get(), kName));
    throw Failure("Metal needs the GPU of an M1 or newer, and this is the " + name);
  }

  ObjC objc_;
  Owned<Device> device_;
  Owned<CommandQueue> queue_;
  Owned<ComputePipelineState> pipelines_[kKernels];
  std::deque<Waiter> waiters_;  // last, so that every batch ends before the rest is released
};

}  // namespace
}  // namespace ouzel::offload::mtl

namespace ouzel::offload {

std::unique_ptr<Gpu> open_metal(const std::vector<std::string>& libraries) {
  return std::make_unique<mtl::MetalGpu>(libraries);
}

}  // namespace ouzel::offload
