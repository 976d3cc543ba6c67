// The pages of one PageKind on the GPU. Memory is mapped in pieces larger than a page, so pages
// move to close any gaps.
#pragma once

#include <vector>

#include "gpu/memory.h"
#include "gpu/streams.h"

namespace ouzel::gpu {

class Pages {
 public:
  Pages(const Driver& driver, Stream& stream, size_t page_bytes, size_t limit_bytes)
      : page_bytes(page_bytes), stream_(stream), memory_(driver, limit_bytes) {}

  // These only record the change. shrink() and settle() carry it out.
  void commit(size_t page);
  void decommit(size_t page);

  void shrink();
  // Gives every page its address. A new one holds zeros, as attention needs finite numbers.
  void settle();
  Address address(size_t page) const { return at(places_.at(page)); }

  const size_t page_bytes;

 private:
  static constexpr size_t kNone = -1;

  Address at(size_t place) const { return memory_.data() + place * page_bytes; }
  void put(size_t page, size_t place);
  void put_newest(size_t place);

  Stream& stream_;
  DeviceRegion memory_;
  std::vector<size_t> places_;  // by page
  std::vector<size_t> owners_;  // by place
  std::vector<size_t> gaps_;
  std::vector<size_t> new_pages_;  // which have no place yet
};

}  // namespace ouzel::gpu
