// What offloading asks of a GPU's driver. vulkan/ and metal/ each supply it, and load their driver
// at run time. One thread at a time calls it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ouzel::offload {

#include "offload/tasks.h"

// The GPU cannot be used any more. The message is a clause, such as "its driver was lost".
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum Kernel : size_t { kMultiply, kAttend, kAttendLatent, kKernels };
constexpr const char* kKernelNames[] = {"multiply", "attend", "attend_latent"};

// How many batches can be under way: the CPU prepares one while the GPU computes the other.
constexpr size_t kLanes = 2;

struct Facts {
  std::string name, driver;
  bool is_software = false;      // it is really the CPU
  bool is_unified = false;       // it reads the host's memory as fast as its own
  bool has_integer_dot = false;  // of four bytes, in hardware
  size_t own_bytes = 0;          // of a card's memory
  size_t most_wrapped_bytes = 0;
  size_t page_bytes = 0;  // what a wrapped range is aligned to, at both ends
};

// Memory that kernels reach by its address. It must outlive the batches that use it.
struct Buffer {
  virtual ~Buffer() = default;
  uint64_t address = 0;
};

// Some uploads, and then one launch of a kernel.
struct Batch {
  struct Upload {
    size_t offset, bytes;  // the same in both buffers
  };

  const Buffer* staging;
  const Buffer* mirror;              // in a card's memory. Without one, there are no uploads
  std::vector<Upload> uploads;       // from `staging` to `mirror`
  std::vector<const Buffer*> slabs;  // the other buffers that the kernel reads, each once
  Kernel kernel;
  Launch launch;
  uint32_t tasks;
};

// Every call but a destructor may throw Failure.
class Gpu {
 public:
  virtual ~Gpu() = default;

  // `code` is SPIR-V or Metal source.
  virtual void compile(Kernel kernel, std::string_view code) = 0;
  // Shares committed pages of the host. They stay in RAM until the buffer is gone.
  virtual std::unique_ptr<Buffer> wrap(std::span<uint8_t> pages) = 0;
  // Takes memory of the GPU's own.
  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;

  // The lane's last batch must have ended.
  virtual void submit(size_t lane, const Batch& batch) = 0;
  // Sleeps until the lane's batch ends, for so long at most, and says whether it did. What the
  // kernel wrote is then visible. If this throws, the batch has ended too.
  virtual bool wait(size_t lane, double seconds) = 0;

  Facts facts;
};

// The machine's best GPU for each API. Both throw Failure if there is none.
std::unique_ptr<Gpu> open_vulkan(const std::string& loader);
std::unique_ptr<Gpu> open_metal(const std::vector<std::string>& libraries);

}  // namespace ouzel::offload
