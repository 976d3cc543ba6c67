#include <fcntl.h>
#include <sys/mman.h>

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

void advise_reserved(void* start, size_t bytes, bool huge_pages) {
  // A huge page cannot reach past the committed part, so it never costs more than was counted.
  madvise(start, bytes, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // After a fork, every page that we wrote to would be held twice.
  madvise(start, bytes, MADV_DONTFORK);
}

void decommit(void* start, size_t bytes) {
  madvise(start, bytes, MADV_DONTNEED);
  mprotect(start, bytes, PROT_NONE);
}

void prefer_speed() {}  // the scheduler moves busy threads to the fastest cores by itself

}  // namespace ouzel::system
