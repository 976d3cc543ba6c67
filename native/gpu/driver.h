// NVIDIA's driver, found at run time, so that one wheel builds and runs with or without it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ouzel::gpu {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Handle = void*;      // of a context, module, function, stream, event or graph
using Address = uint8_t*;  // on the GPU, and so never dereferenced here

struct Location {
  int type = 1, device = 0;
};
struct Allocation {
  int type = 1, shareable = 0;
  Location location;
  uint64_t unused[2] = {};
};
struct Access {
  Location location;
  int flags = 3;  // to read and write
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};
struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// clang-format off
#define OUZEL_DRIVER_FUNCTIONS(X)                                                                  \
  X(cuInit, unsigned)                                                                              \
  X(cuDriverGetVersion, int*)                                                                      \
  X(cuGetErrorString, int, const char**)                                                           \
  X(cuDeviceGetName, char*, int, int)                                                              \
  X(cuDeviceGetAttribute, int*, int, int)                                                          \
  X(cuDeviceGetPCIBusId, char*, int, int)                                                          \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                                        \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                             \
  X(cuCtxPushCurrent_v2, Handle)                                                                   \
  X(cuCtxPopCurrent_v2, Handle*)                                                                   \
  X(cuCtxSetLimit, int, size_t)                                                                    \
  X(cuMemGetInfo_v2, size_t*, size_t*)                                                             \
  X(cuModuleLoadData, Handle*, const void*)                                                        \
  X(cuModuleUnload, Handle)                                                                        \
  X(cuModuleGetFunction, Handle*, Handle, const char*)                                             \
  X(cuFuncSetAttribute, Handle, int, int)                                                          \
  X(cuLaunchKernelEx, const LaunchConfig*, Handle, const void**, void**)                           \
  X(cuStreamCreate, Handle*, unsigned)                                                             \
  X(cuStreamDestroy_v2, Handle)                                                                    \
  X(cuStreamQuery, Handle)                                                                         \
  X(cuStreamSynchronize, Handle)                                                                   \
  X(cuStreamWaitEvent, Handle, Handle, unsigned)                                                   \
  X(cuStreamBeginCapture_v2, Handle, int)                                                          \
  X(cuStreamEndCapture, Handle, Handle*)                                                           \
  X(cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                              \
  X(cuGraphLaunch, Handle, Handle)                                                                 \
  X(cuGraphDestroy, Handle)                                                                        \
  X(cuGraphExecDestroy, Handle)                                                                    \
  X(cuEventCreate, Handle*, unsigned)                                                              \
  X(cuEventDestroy_v2, Handle)                                                                     \
  X(cuEventRecord, Handle, Handle)                                                                 \
  X(cuEventQuery, Handle)                                                                          \
  X(cuEventSynchronize, Handle)                                                                    \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Handle)                                    \
  X(cuMemcpyDtoHAsync_v2, void*, const uint8_t*, size_t, Handle)                                   \
  X(cuMemcpyDtoDAsync_v2, Address, const uint8_t*, size_t, Handle)                                 \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Handle)                                       \
  X(cuMemHostRegister_v2, void*, size_t, unsigned)                                                 \
  X(cuMemHostUnregister, void*)                                                                    \
  X(cuMemHostGetDevicePointer_v2, Address*, void*, unsigned)                                       \
  X(cuMemAddressReserve, Address*, size_t, size_t, Address, unsigned long long)                    \
  X(cuMemAddressFree, Address, size_t)                                                             \
  X(cuMemCreate, uint64_t*, size_t, const Allocation*, unsigned long long)                         \
  X(cuMemRelease, uint64_t)                                                                        \
  X(cuMemMap, Address, size_t, size_t, uint64_t, unsigned long long)                               \
  X(cuMemUnmap, Address, size_t)                                                                   \
  X(cuMemSetAccess, Address, size_t, const Access*, size_t)
// clang-format on

// The driver's functions, for its first GPU. CUDA_VISIBLE_DEVICES says which that is.
class Driver {
 public:
  explicit Driver(const std::string& library);  // throws Failure

#define OUZEL_POINTER(name, ...) int (*name)(__VA_ARGS__);
  OUZEL_DRIVER_FUNCTIONS(OUZEL_POINTER)
#undef OUZEL_POINTER

  void check(int status) const;
  // Like check(), for the status of a query: "not ready" returns false.
  bool is_ready(int status) const;

  int version() const;       // 12040 for CUDA 12.4
  int capability() const;    // 86 for 8.6
  int most_threads() const;  // that the GPU can run at once
  std::string name() const;
  std::string bus_id() const;
};

// The GPU's primary context, which any other library in the process shares.
class Context {
 public:
  explicit Context(const Driver& driver);
  ~Context();
  Context(const Context&) = delete;

  // Makes the context current on the calling thread while it lives.
  class Use {
   public:
    explicit Use(const Context& context);
    ~Use();
    Use(const Use&) = delete;

   private:
    const Driver& driver_;
  };

  size_t free_bytes() const { return memory().first; }
  size_t total_bytes() const { return memory().second; }

  const Driver& driver;

 private:
  std::pair<size_t, size_t> memory() const;

  Handle handle_;
};

}  // namespace ouzel::gpu
