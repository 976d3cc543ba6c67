// A range of reserved addresses, which takes memory only where it is committed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ouzel {

// A committed part of a region that a GPU may share: whole tiles or slots, and about so large.
using Slab = std::span<uint8_t>;
constexpr size_t kSlabBytes = 48 << 20;

class Region {
 public:
  // Huge pages suit a region that is committed from its start. Throws std::bad_alloc.
  Region(size_t reserved_bytes, bool huge_pages);
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  // What resize() rounds to: the system's pages, but at least a Mac's, so that all lay out alike.
  static size_t page_bytes();

  uint8_t* data() const { return data_; }

  // Both take whole pages of the system. What is decommitted loses its contents.
  void commit(size_t offset, size_t bytes);
  void decommit(size_t offset, size_t bytes);

  // Commits the first `bytes` and no more.
  void resize(size_t bytes);
  size_t size() const { return size_; }
  // What resize() has committed, from an offset on.
  Slab from(size_t offset) const { return {data_ + offset, size_ > offset ? size_ - offset : 0}; }

 private:
  void* mapping_;
  uint8_t* data_;
  size_t reserved_bytes_;
  size_t size_ = 0;
};

}  // namespace ouzel
