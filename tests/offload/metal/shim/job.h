// Between the stand-in for Metal and a kernel's process, which plays the GPU.
//
// On its standard input, the process first sends the size of its threadgroup memory. It then reads
// jobs, each followed by its mappings, and answers each with a byte. A fault ends it.
#pragma once

#include <cstdint>

constexpr uint64_t kPageBytes = 16 << 10;
// No process has anything here, so an address of the host's is no good to a kernel, nor the
// reverse.
constexpr uint64_t kGpuStart = 0x3000'0000'0000, kGpuEnd = 0x3800'0000'0000;

struct Job {
  uint32_t groups, threads;
  uint32_t mapping_count, argument_bytes;
  char arguments[4096];
};

// A buffer that the command buffer has named.
struct Mapping {
  uint64_t address, host_address, bytes;
  bool may_read, may_write;
};
