// Buffers around the host's memory, which must stay committed as long as they live.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "../shim/job.h"
#include "runtime.h"

struct Buffer : Object {
  static inline std::set<Buffer*> live;
  static inline uint64_t lowest_address = kGpuEnd;

  // Addresses run against the host's, with gaps, and are never used again.
  Buffer(uint64_t host_address, uint64_t bytes)
      : Object("MTLBuffer"),
        host_address(host_address),
        bytes(bytes),
        address(lowest_address -= bytes + 3 * kPageBytes) {
    live.insert(this);
    audit("a buffer wraps pages that are not committed");
  }

  Word answer(Message& message) override {
    return message.is("gpuAddress") ? address : Object::answer(message);
  }

  void dealloc() override {
    audit();
    live.erase(this);
  }

  // A Mac commits whole pages of its own size, so the first byte of each tells.
  bool is_committed() const {
    constexpr size_t kProbes = 1024;
    for (uint64_t at = 0; at < bytes;) {
      iovec probes[kProbes];
      size_t count = 0;
      for (; count < kProbes && at < bytes; at += kPageBytes) {
        probes[count++] = {reinterpret_cast<void*>(host_address + at), 1};
      }
      char sink[kProbes];
      const iovec own = {sink, count};
      if (process_vm_readv(getpid(), &own, 1, probes, count, 0) != ssize_t(count)) return false;
    }
    return true;
  }

  void audit(const char* fault = "pages are decommitted while a buffer wraps them") {
    if (is_sound) is_sound = require(is_committed(), fault);
  }

  static void audit_all() {
    for (Buffer* buffer : live) buffer->audit();
  }

  static uint64_t live_bytes() {
    uint64_t total = 0;
    for (const Buffer* buffer : live) total += buffer->bytes;
    return total;
  }

  uint64_t host_address, bytes, address;
  bool is_sound = true;
};
