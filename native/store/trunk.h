// The trunk: the weights that every token uses, as tiles. The first tiles are resident. The others
// stream through a small ring buffer, read ahead of their use.
#pragma once

#include <span>
#include <vector>

#include "platform/region.h"
#include "store/read_pool.h"

namespace ouzel {

class Trunk {
 public:
  Trunk(ReadPool& reads, std::vector<Extents> tiles, size_t ring_tiles);

  // Sets how many tiles are resident. Memory is given back at once, and filled by load().
  void resize(size_t resident_tiles);
  // Calls `prepare` with each tile as it arrives. That may change the tile's bytes.
  void load(Watch& watch, const std::function<void(size_t, Planes)>& prepare = {});

  // Begins a pass that takes these tiles in order. Resident ones may be left out, and any may
  // recur.
  void begin(std::vector<size_t> tiles);
  void begin(size_t first, size_t end);
  bool is_whole() const { return loaded_ == tiles_.size(); }
  bool is_resident(size_t tile) const { return tile < loaded_; }
  // Waits for a tile's data. That of a streamed tile is valid until release().
  Planes take(size_t tile, Watch& watch);
  void release(size_t tile);

  std::span<uint8_t> resident_place(size_t tile) const {
    return {resident_.data() + places_[tile], places_[tile + 1] - places_[tile]};
  }
  Slab slab_of(size_t resident_tile) const;
  // The memory that resize() would give back.
  Slab beyond(size_t resident_tiles) const { return resident_.from(places_.at(resident_tiles)); }
  std::span<uint8_t> ring() const { return {ring_.data(), ring_.size()}; }

 private:
  void stream(size_t turn);

  ReadPool& reads_;
  std::vector<Extents> tiles_;
  std::vector<size_t> places_;  // each tile's offset when resident, and then their end
  size_t ring_place_bytes_;
  Region resident_, ring_;
  std::vector<Ticket> load_tickets_, ring_tickets_;
  size_t wanted_ = 0, loaded_ = 0;
  std::vector<size_t> streamed_;  // the tiles that this pass reads, in order
  size_t turn_ = 0;               // among those
};

}  // namespace ouzel
