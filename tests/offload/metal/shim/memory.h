// The GPU's view of the host's memory. Only the named buffers exist, at addresses of their own.
//
// A page is fetched from the host when a kernel first touches it, and its changes go back when the
// launch ends. Metal promises no more: neither side need see the other's writes before then.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "fault.h"
#include "job.h"

namespace memory {

struct Page {
  uint64_t host_address;
  std::vector<char> before;  // empty until a kernel writes
};

inline std::vector<Mapping> mappings;
inline std::map<char*, Page> pages;

// Where the host's pages are smaller than a Mac's, the last one of a buffer may be cut short.
inline void fetch(char* page, uint64_t host_address) {
  mmap(page, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
  std::memset(page, 0xff, kPageBytes);
  const iovec own = {page, kPageBytes};
  iovec parts[4];
  for (int i = 0; i < 4; ++i) parts[i] = {(char*)host_address + i * kPageBytes / 4, kPageBytes / 4};
  if (process_vm_readv(getppid(), &own, 1, parts, 4, 0) <= 0) {
    fault("a kernel touched a page that the host does not have: %m");
  }
  mprotect(page, kPageBytes, PROT_READ);
}

// It may allocate, since it only ever interrupts a kernel.
inline void on_page_fault(int, siginfo_t* info, void*) {
  const uint64_t address = uint64_t(info->si_addr), start = address / kPageBytes * kPageBytes;
  const auto mapping = std::ranges::find_if(
      mappings, [&](const Mapping& one) { return address - one.address < one.bytes; });
  if (mapping == mappings.end()) fault("a kernel touched %#lx, in no named buffer", address);

  char* page = reinterpret_cast<char*>(start);
  const uint64_t host_address = mapping->host_address + (start - mapping->address);
  if (const auto [entry, is_new] = pages.emplace(page, Page{host_address, {}}); is_new) {
    if (!mapping->may_read) fault("a kernel touched a buffer that is not named for reading");
    fetch(page, host_address);
  } else {
    if (!mapping->may_write) fault("a kernel wrote to a buffer that is not named for writing");
    entry->second.before.assign(page, page + kPageBytes);
    mprotect(page, kPageBytes, PROT_READ | PROT_WRITE);
  }
}

inline void handle_page_faults() {
  struct sigaction action = {};
  action.sa_sigaction = on_page_fault, action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

// Only the words that have changed, since the CPU may have written to the others meanwhile.
inline void send_changes(char* page, const Page& entry) {
  const auto has_changed = [&](size_t at) {
    return at < entry.before.size() && std::memcmp(page + at, &entry.before[at], 4) != 0;
  };
  for (size_t at = 0; at < entry.before.size(); at += 4) {
    const size_t first = at;
    while (has_changed(at)) at += 4;
    const iovec own = {page + first, at - first};
    const iovec host = {(char*)entry.host_address + first, at - first};
    if (at > first && process_vm_writev(getppid(), &own, 1, &host, 1, 0) != ssize_t(at - first)) {
      fault("a kernel wrote to a page that the host does not have: %m");
    }
  }
}

inline void end_launch() {
  for (const auto& [page, entry] : pages) send_changes(page, entry);
  for (const Mapping& mapping : mappings) munmap((void*)mapping.address, mapping.bytes);
  pages.clear();
}

}  // namespace memory
