#include "gpu/tiles.h"

#include <algorithm>

namespace ouzel::gpu {
namespace {

std::vector<size_t> ends_from_last(const std::vector<Extents>& tiles) {
  std::vector<size_t> ends(tiles.size() + 1);
  for (size_t i = tiles.size(); i-- > 0;) ends[i] = ends[i + 1] + place_bytes(tiles[i]);
  return ends;
}

}  // namespace

Places places_of(const Planes& planes) { return {{planes[0], planes[1], planes[2], planes[3]}}; }

Tiles::Tiles(const Driver& driver, Streams& streams, ReadPool& reads,
             const std::vector<Extents>& tiles, size_t ring_tiles)
    : streams_(streams),
      tiles_(tiles),
      ends_(ends_from_last(tiles)),
      ring_place_bytes_(largest_place(tiles)),
      ram_(reads, tiles, ring_tiles),
      pins_(driver),
      ring_pins_(driver),
      resident_(driver, ends_[0]),
      ring_(driver, ring_tiles * ring_place_bytes_),
      table_(driver, tiles.size() * sizeof(Places)),
      ring_marks_(ring_tiles),
      first_(tiles.size()),
      first_wanted_(tiles.size()) {}

void Tiles::resize(size_t resident_tiles, size_t pinned_tiles) {
  pinned_ = pinned_tiles;
  pins_.shrink(pinned_);
  if (pinned_ == tiles_.size()) ring_pins_.shrink(0);
  ram_.resize(pinned_);

  first_wanted_ = tiles_.size() - resident_tiles;
  has_table_ &= first_wanted_ == first_;
  first_ = std::max(first_, first_wanted_);
  resident_.shrink(ends_.at(first_wanted_));
  if (first_wanted_ == 0) ring_.shrink(0);
}

void Tiles::load(Watch& watch) {
  pins_.grow(pinned_, [&](size_t tile) { return ram_.resident_place(tile); });
  ring_pins_.grow(pinned_ < tiles_.size(), [&](size_t) { return ram_.ring(); });
  ram_.load(watch);
  if (!has_table_) {
    resident_.grow(ends_[first_wanted_]);
    if (first_wanted_ > 0) ring_.grow(ring_marks_.size() * ring_place_bytes_);
    ram_.begin(first_wanted_, first_);
    for (size_t tile = first_wanted_; tile < first_; ++tile) {
      upload(tile, resident_.data() + ends_[tile + 1], watch);
    }
    first_ = first_wanted_;

    std::vector<Places> table;
    for (size_t tile = 0; tile < tiles_.size(); ++tile) table.push_back(places_of(planes(tile)));
    table_.grow(table.size() * sizeof(Places));
    streams_.up.upload(table_.data(), table.data(), table.size() * sizeof(Places));
    streams_.up.finish();
    has_table_ = true;
  }
}

void Tiles::take(size_t tile, Watch& watch) {
  streams_.up.follow(streams_.compute, ring_marks_[tile % ring_marks_.size()]);
  upload(tile, address(tile), watch);
  streams_.compute.follow(streams_.up, streams_.up.mark());
}

Address Tiles::address(size_t tile) const {
  if (tile >= first_) return resident_.data() + ends_[tile + 1];
  return ring_.data() + tile % ring_marks_.size() * ring_place_bytes_;
}

void Tiles::upload(size_t tile, Address to, Watch& watch) {
  const uint8_t* place = ram_.take(tile, watch)[0] - tiles_[tile][0].lead();
  streams_.up.upload(to, place, place_bytes(tiles_[tile]));
  if (!ram_.is_resident(tile)) streams_.up.finish();  // before the next read overwrites it
  ram_.release(tile);
}

}  // namespace ouzel::gpu
