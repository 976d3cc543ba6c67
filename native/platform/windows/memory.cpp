#include <windows.h>

#include <new>

#include "platform/system.h"

namespace ouzel::system {

size_t page_bytes() {
  SYSTEM_INFO info;
  GetSystemInfo(&info);
  return info.dwPageSize;
}

// Large pages need a privilege and cannot be committed bit by bit, so they are never used.
void* reserve(size_t bytes, bool) {
  void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
  if (!start) throw std::bad_alloc();
  return start;
}

void release(void* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }

void commit(void* start, size_t bytes) {
  if (!VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE)) throw std::bad_alloc();
}

void decommit(void* start, size_t bytes) { VirtualFree(start, bytes, MEM_DECOMMIT); }

}  // namespace ouzel::system
