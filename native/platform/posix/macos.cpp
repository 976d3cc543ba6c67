#include <fcntl.h>
#include <mach/vm_inherit.h>
#include <pthread.h>
#include <pthread/qos.h>
#include <sys/mman.h>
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

void drop_cached(int, uint64_t, size_t) {}  // there is no call for it

void advise_reserved(void* start, size_t bytes, bool) {
  // After a fork, every page that we wrote to would be held twice.
  minherit(start, bytes, VM_INHERIT_NONE);
}

void decommit(void* start, size_t bytes) {
  // MADV_DONTNEED is only a hint here, so the pages are replaced.
  mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
  advise_reserved(start, bytes, false);
}

// Threads cannot be pinned to cores: the quality of service decides where they run.
void prefer_speed() { pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0); }

void prefer_prompt_waking() { pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0); }

}  // namespace ouzel::system
