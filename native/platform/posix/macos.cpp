#include <fcntl.h>
#include <mach/mach_traps.h>
#include <mach/thread_switch.h>
#include <mach/vm_inherit.h>
#include <pthread.h>
#include <pthread/qos.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/posix/posix.h"

namespace ouzel::system {

int open_direct(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 || fcntl(descriptor, F_NOCACHE, 1) == 0) return descriptor;
  close(descriptor);
  return -1;
}

void stop_direct(int descriptor) { fcntl(descriptor, F_NOCACHE, 0); }

void stop_read_ahead(int descriptor) { fcntl(descriptor, F_RDAHEAD, 0); }

// A file's pages are dropped when a shared mapping of them is invalidated.
void drop_cached(int descriptor, uint64_t offset, size_t bytes) {
  // Mapping sets the access time. A file server then moves the ctime, which passes for a write.
  struct statfs volume;
  if (fstatfs(descriptor, &volume) != 0 || !(volume.f_flags & MNT_LOCAL)) return;

  const uint64_t start = offset - offset % page_bytes();
  const size_t length = offset + bytes - start;
  void* mapping = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor, start);
  if (mapping == MAP_FAILED) return;
  msync(mapping, length, MS_SYNC | MS_INVALIDATE);
  munmap(mapping, length);
}

// F_NOCACHE adds nothing to the page cache, but copies whatever it finds there.
void make_cold(int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) == 0) drop_cached(descriptor, 0, status.st_size);
}

void advise_reserved(void* start, size_t bytes, bool) {
  // After a fork, every page that we wrote to would be held twice.
  minherit(start, bytes, VM_INHERIT_NONE);
}

// Neighbouring commits would share one kernel object if none had been touched. The kernel discards
// no pages of an object that has a hole in its mapping, so each commit is given its own.
void advise_committed(void* start) {
  [[maybe_unused]] const uint8_t byte = *static_cast<volatile uint8_t*>(start);
}

void decommit(void* start, size_t bytes) {
  // Unmapped pages leave the footprint, but stay in RAM or swap while their object lives, unless
  // they were marked reusable. Marking alone would leave them accessible, and not zero.
  madvise(start, bytes, MADV_FREE_REUSABLE);
  mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
  advise_reserved(start, bytes, false);
}

// Threads cannot be pinned to cores: the quality of service decides where they run. A thread whose
// owner has chosen a class keeps it.
void prefer_speed() {
  const qos_class_t current = qos_class_self();
  if (current != QOS_CLASS_DEFAULT && current != QOS_CLASS_UNSPECIFIED) return;
  pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0);
}

void prefer_prompt_waking() { pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0); }

// sched_yield would drop the thread to the lowest priority for up to 10 ms.
void offer_core() { thread_switch(MACH_PORT_NULL, SWITCH_OPTION_NONE, 0); }

}  // namespace ouzel::system
