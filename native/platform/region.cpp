#include "platform/region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>
#include <stdexcept>

namespace ouzel {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;

size_t whole_pages(size_t bytes) {
  static const size_t page_bytes = sysconf(_SC_PAGESIZE);
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

}  // namespace

Region::Region(size_t reserved_bytes, [[maybe_unused]] bool huge_pages)
    : reserved_bytes_(whole_pages(reserved_bytes)) {
  const size_t mapped_bytes = reserved_bytes_ + kHugePageBytes;
  mapping_ = mmap(nullptr, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<uint8_t*>(mapping_) + -reinterpret_cast<uintptr_t>(mapping_) % kHugePageBytes;
#ifdef __linux__
  // A huge page cannot reach past the committed part, so it never costs more than was counted.
  madvise(mapping_, mapped_bytes, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // After a fork, every page that we wrote to would be held twice.
  madvise(mapping_, mapped_bytes, MADV_DONTFORK);
#endif
}

Region::~Region() { munmap(mapping_, reserved_bytes_ + kHugePageBytes); }

void Region::commit(size_t offset, size_t bytes) {
  if (offset + bytes > reserved_bytes_) throw std::logic_error("a pool outgrew its addresses");
  if (mprotect(data_ + offset, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
}

void Region::decommit(size_t offset, size_t bytes) {
#ifdef __linux__
  madvise(data_ + offset, bytes, MADV_DONTNEED);
  mprotect(data_ + offset, bytes, PROT_NONE);
#else  // elsewhere MADV_DONTNEED is only a hint
  mmap(data_ + offset, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
#endif
}

void Region::resize(size_t bytes) {
  bytes = whole_pages(bytes);
  if (bytes > size_) commit(size_, bytes - size_);
  if (bytes < size_) decommit(bytes, size_ - bytes);
  size_ = bytes;
}

}  // namespace ouzel
