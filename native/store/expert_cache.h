// Slots that hold experts. Experts of one size share a pool of slots, whatever their layer.
//
// An op says what it wants, in the order of need. It then calls fetch() whenever slots may have
// come free, runs whatever has arrived, and releases it. One slot a pool is enough to make
// progress.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "platform/region.h"
#include "store/popularity.h"
#include "store/read_pool.h"

namespace ouzel {

enum Part : size_t { kGate, kUp, kDown, kParts };

struct Expert {
  size_t pool;
  std::array<Extents, kParts> parts;
};

class ExpertCache {
 public:
  ExpertCache(ReadPool& reads, std::vector<Expert> experts);

  // Between steps. A pool that shrinks keeps its most popular experts.
  void resize(const std::vector<size_t>& slots_by_pool);
  // Between steps: reads experts into every empty slot.
  void fill(Watch& watch);
  // After the reads of a failed step were abandoned: forgets what had not arrived.
  void recover();

  void begin_step(size_t rows) { popularity_.begin_step(rows); }
  void want(size_t expert, size_t rows);
  void fetch();
  // Makes sure that the first expert still wanted is on its way, at the cost of a later one.
  void insist();
  bool has(size_t expert, Part part) const;
  Planes data(size_t expert, Part part) const;
  void release(size_t expert);

  uint64_t lookups() const { return lookups_; }
  uint64_t hits() const { return hits_; }

 private:
  static constexpr size_t kNone = -1;

  struct Entry {
    size_t slot = kNone;
    bool wanted = false;
    bool was_missed = false;  // and is being read, or waits to be used
    std::array<Ticket, kParts> tickets;
  };

  struct Pool {
    Pool(size_t slot_bytes, size_t experts)
        : slot_bytes(slot_bytes), region(slot_bytes * experts, true) {}
    uint8_t* address(size_t slot) const { return region.data() + slot * slot_bytes; }

    size_t slot_bytes;
    Region region;
    std::vector<size_t> owners;  // the expert in each slot, or kNone
  };

  std::optional<size_t> find_victim(const Pool& pool, size_t slots) const;
  void shrink(Pool& pool, size_t slots);
  void assign(Pool& pool, size_t slot, size_t expert);
  void read_into(size_t slot, size_t expert);
  bool is_whole(size_t expert) const;

  ReadPool& reads_;
  std::vector<Expert> experts_;
  std::vector<Entry> entries_;
  std::deque<Pool> pools_;
  Popularity popularity_;
  std::vector<size_t> wanted_;
  uint64_t lookups_ = 0, hits_ = 0;
};

}  // namespace ouzel
