#include "platform/region.h"

#include <algorithm>
#include <stdexcept>

#include "platform/system.h"

namespace ouzel {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;

size_t whole_pages(size_t bytes) {
  static const size_t page_bytes = Region::page_bytes();
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

}  // namespace

Region::Region(size_t reserved_bytes, bool huge_pages)
    : reserved_bytes_(whole_pages(reserved_bytes)) {
  mapping_ = system::reserve(reserved_bytes_ + kHugePageBytes, huge_pages);
  data_ = static_cast<uint8_t*>(mapping_) + -reinterpret_cast<uintptr_t>(mapping_) % kHugePageBytes;
}

size_t Region::page_bytes() { return std::max<size_t>(system::page_bytes(), 16 << 10); }

Region::~Region() { system::release(mapping_, reserved_bytes_ + kHugePageBytes); }

void Region::commit(size_t offset, size_t bytes) {
  if (offset + bytes > reserved_bytes_) throw std::logic_error("a pool outgrew its addresses");
  if (bytes > 0) system::commit(data_ + offset, bytes);
}

void Region::decommit(size_t offset, size_t bytes) {
  if (bytes > 0) system::decommit(data_ + offset, bytes);
}

void Region::resize(size_t bytes) {
  bytes = whole_pages(bytes);
  if (bytes > size_) commit(size_, bytes - size_);
  if (bytes < size_) decommit(bytes, size_ - bytes);
  size_ = bytes;
}

}  // namespace ouzel
