#include "offload/slabs.h"

#include "kernels/kernels.h"

namespace ouzel::offload {

const Slabs::Wrapped* Slabs::wrap(Slab slab) {
  if (const auto found = wrapped_.find(slab.data()); found != wrapped_.end()) {
    if (found->second.slab.size() == slab.size()) return &found->second;
    release(slab);
  }
  const size_t page_bytes = gpu_.facts.page_bytes;
  if (page_bytes > Region::page_bytes()) return nullptr;  // its last one may not be committed
  const size_t lead = reinterpret_cast<uintptr_t>(slab.data()) % page_bytes;
  const std::span pages(slab.data() - lead, round_up(lead + slab.size(), page_bytes));
  if (bytes_ + pages.size() > gpu_.facts.most_wrapped_bytes) return nullptr;
  const auto added = wrapped_.emplace(slab.data(), Wrapped{gpu_.wrap(pages), slab, pages}).first;
  bytes_ += pages.size();
  return &added->second;
}

void Slabs::release(Slab memory) {
  if (memory.empty()) return;
  std::erase_if(wrapped_, [&](const auto& entry) {
    const auto& [buffer, slab, pages] = entry.second;
    const bool overlaps =
        slab.data() < memory.data() + memory.size() && memory.data() < slab.data() + slab.size();
    if (overlaps) bytes_ -= pages.size();
    return overlaps;
  });
}

}  // namespace ouzel::offload
