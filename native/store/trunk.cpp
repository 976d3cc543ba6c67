#include "store/trunk.h"

#include <algorithm>

namespace ouzel {
namespace {

std::vector<size_t> lay_out(const std::vector<Extents>& tiles) {
  std::vector<size_t> places = {0};
  for (const Extents& tile : tiles) places.push_back(places.back() + place_bytes(tile));
  return places;
}

}  // namespace

Trunk::Trunk(ReadPool& reads, std::vector<Extents> tiles, size_t ring_tiles)
    : reads_(reads),
      tiles_(std::move(tiles)),
      places_(lay_out(tiles_)),
      ring_place_bytes_(largest_place(tiles_)),
      resident_(places_.back(), true),
      ring_(ring_tiles * ring_place_bytes_, true),
      load_tickets_(tiles_.size()),
      ring_tickets_(ring_tiles) {}

void Trunk::resize(size_t resident_tiles) {
  resident_.resize(places_.at(resident_tiles));
  ring_.resize(resident_tiles < tiles_.size() ? ring_tickets_.size() * ring_place_bytes_ : 0);
  wanted_ = resident_tiles;
  loaded_ = std::min(loaded_, wanted_);
}

void Trunk::load(Watch& watch, const std::function<void(size_t, Planes)>& prepare) {
  for (size_t tile = loaded_; tile < wanted_; ++tile) {
    load_tickets_[tile].reset();
    reads_.submit(tiles_[tile], resident_.data() + places_[tile], load_tickets_[tile]);
  }
  for (; loaded_ < wanted_; ++loaded_) {
    reads_.wait([&] { return load_tickets_[loaded_].is_done(); }, watch);
    if (prepare) prepare(loaded_, locate(tiles_[loaded_], resident_.data() + places_[loaded_]));
  }
}

void Trunk::begin(std::vector<size_t> tiles) {
  std::erase_if(tiles, [&](size_t tile) { return is_resident(tile); });
  streamed_ = std::move(tiles);
  turn_ = 0;
  for (size_t turn = 0; turn < ring_tickets_.size(); ++turn) stream(turn);
}

void Trunk::begin(size_t first, size_t end) {
  std::vector<size_t> tiles;
  for (size_t tile = first; tile < end; ++tile) tiles.push_back(tile);
  begin(std::move(tiles));
}

Planes Trunk::take(size_t tile, Watch& watch) {
  if (is_resident(tile)) return locate(tiles_[tile], resident_.data() + places_[tile]);
  const size_t index = turn_ % ring_tickets_.size();
  reads_.wait([&] { return ring_tickets_[index].is_done(); }, watch);
  return locate(tiles_[tile], ring_.data() + index * ring_place_bytes_);
}

void Trunk::release(size_t tile) {
  if (!is_resident(tile)) stream(turn_++ + ring_tickets_.size());
}

// A slab has the tiles that start in the same stretch of kSlabBytes.
Slab Trunk::slab_of(size_t resident_tile) const {
  const auto first_from = [&](size_t offset) {
    return *std::lower_bound(places_.begin(), places_.begin() + wanted_, offset);
  };
  const size_t stretch = places_[resident_tile] / kSlabBytes * kSlabBytes;
  const size_t start = first_from(stretch);
  return {resident_.data() + start, first_from(stretch + kSlabBytes) - start};
}

void Trunk::stream(size_t turn) {
  if (turn >= streamed_.size()) return;
  const size_t tile = streamed_[turn], index = turn % ring_tickets_.size();
  ring_tickets_[index].reset();
  reads_.submit(tiles_[tile], ring_.data() + index * ring_place_bytes_, ring_tickets_[index]);
}

}  // namespace ouzel
