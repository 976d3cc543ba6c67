#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/posix/posix.h"

namespace ouzel::system {

int open_direct(const char* path) { return open(path, O_RDONLY | O_CLOEXEC | O_DIRECT); }

void stop_direct(int descriptor) { fcntl(descriptor, F_SETFL, 0); }

void stop_read_ahead(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM); }

void drop_cached(int descriptor, uint64_t offset, size_t bytes) {
  constexpr size_t kFolioBytes = 2 << 20;  // the page cache drops only whole folios
  const uint64_t start = offset - offset % kFolioBytes;
  const uint64_t end = (offset + bytes + kFolioBytes - 1) / kFolioBytes * kFolioBytes;
  posix_fadvise(descriptor, start, end - start, POSIX_FADV_DONTNEED);
}

void make_cold(int) {}  // direct reads ignore the page cache

void advise_reserved(void* start, size_t bytes, bool huge_pages) {
  // A huge page cannot reach past the committed part, so it never costs more than was counted.
  madvise(start, bytes, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // After a fork, every page that we wrote to would be held twice.
  madvise(start, bytes, MADV_DONTFORK);
}

void advise_committed(void*) {}  // any page can be freed by itself

void decommit(void* start, size_t bytes) {
  madvise(start, bytes, MADV_DONTNEED);
  mprotect(start, bytes, PROT_NONE);
}

void prefer_speed() {}  // the scheduler moves busy threads to the fastest cores by itself

// From Linux 6.12, a thread that asks for short slices goes first. Older kernels ignore it.
void prefer_prompt_waking() {
  struct {  // sched_attr, which older C libraries lack
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds, deadline, period;
  } attributes = {};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.slice_nanoseconds = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void offer_core() { sched_yield(); }

}  // namespace ouzel::system
