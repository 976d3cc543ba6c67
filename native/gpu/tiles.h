// The trunk in three tiers. The GPU holds its last tiles and RAM its first. Those that the GPU
// lacks stream through a ring buffer there, from RAM or from the disk.
#pragma once

#include "gpu/memory.h"
#include "gpu/step.cuh"
#include "gpu/streams.h"
#include "store/trunk.h"

namespace ouzel::gpu {

Places places_of(const Planes& planes);

class Tiles {
 public:
  Tiles(const Driver& driver, Streams& streams, ReadPool& reads, const std::vector<Extents>& tiles,
        size_t ring_tiles);

  // Memory is given back at once, and taken by load().
  void resize(size_t resident_tiles, size_t pinned_tiles);
  void load(Watch& watch);

  size_t first_resident() const { return first_; }
  Planes planes(size_t tile) const { return locate(tiles_[tile], address(tile)); }
  const Places* table() const { return reinterpret_cast<const Places*>(table_.data()); }

  // Begins a step that takes these streamed tiles, in order.
  void begin(std::vector<size_t> tiles) { ram_.begin(std::move(tiles)); }
  // A kernel that is launched between these two calls finds the tile.
  void take(size_t tile, Watch& watch);
  void release(size_t tile) { ring_marks_[tile % ring_marks_.size()] = streams_.compute.mark(); }

 private:
  Address address(size_t tile) const;
  void upload(size_t tile, Address to, Watch& watch);

  Streams& streams_;
  std::vector<Extents> tiles_;
  std::vector<size_t> ends_;  // where each resident tile ends, and then 0: the last tile lies first
  size_t ring_place_bytes_ = 0;
  Trunk ram_;
  Pins pins_, ring_pins_;
  DeviceRegion resident_, ring_, table_;
  std::vector<Mark> ring_marks_;  // the last use of each place in the ring
  size_t first_, first_wanted_, pinned_ = 0;
  bool has_table_ = false;
};

}  // namespace ouzel::gpu
