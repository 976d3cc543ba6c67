// NVIDIA's driver with a PCIe link that is SLOWDOWN times as slow: each large copy is repeated, in
// part or in whole. Every other function is found in the real driver, which this is linked with.
#include <dlfcn.h>

#include <algorithm>
#include <cstddef>

namespace {

constexpr size_t kLargeBytes = 64 << 10;  // a smaller copy takes its latency on any link

using Copy = int (*)(void* to, const void* from, size_t bytes, void* stream);

Copy real(const char* name) { return Copy(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name)); }

int repeat(Copy copy, void* to, const void* from, size_t bytes, void* stream) {
  for (size_t rest = bytes < kLargeBytes ? bytes : bytes * SLOWDOWN; rest > 0;) {
    const size_t part = std::min(bytes, rest);
    if (const int status = copy(to, from, part, stream)) return status;
    rest -= part;
  }
  return 0;
}

}  // namespace

extern "C" int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
  static const Copy copy = real("cuMemcpyHtoDAsync_v2");
  return repeat(copy, to, from, bytes, stream);
}

extern "C" int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
  static const Copy copy = real("cuMemcpyDtoHAsync_v2");
  return repeat(copy, to, from, bytes, stream);
}
