#include "gpu/pages.h"

#include <algorithm>
#include <utility>

namespace ouzel::gpu {

void Pages::commit(size_t page) {
  places_.resize(std::max(places_.size(), page + 1), kNone);
  new_pages_.push_back(page);
}

void Pages::decommit(size_t page) {
  if (const size_t place = std::exchange(places_.at(page), kNone); place != kNone) {
    owners_[place] = kNone;
    gaps_.push_back(place);
  } else {
    std::erase(new_pages_, page);
  }
}

void Pages::shrink() {
  if (gaps_.empty()) return;
  std::ranges::sort(gaps_);
  for (size_t gap : std::exchange(gaps_, {})) {
    if (!new_pages_.empty()) {
      put_newest(gap);
      continue;
    }
    while (!owners_.empty() && owners_.back() == kNone) owners_.pop_back();
    if (gap >= owners_.size()) break;
    stream_.copy(at(gap), at(owners_.size() - 1), page_bytes);
    put(owners_.back(), gap);
    owners_.pop_back();
  }
  stream_.finish();
  memory_.shrink(owners_.size() * page_bytes);
}

void Pages::settle() {
  shrink();
  memory_.grow((owners_.size() + new_pages_.size()) * page_bytes);
  while (!new_pages_.empty()) {
    owners_.push_back(kNone);
    put_newest(owners_.size() - 1);
  }
}

void Pages::put(size_t page, size_t place) { places_[page] = place, owners_[place] = page; }

void Pages::put_newest(size_t place) {
  put(new_pages_.back(), place);
  new_pages_.pop_back();
  stream_.clear(at(place), page_bytes);
}

}  // namespace ouzel::gpu
