// The expert cache: slots in RAM that each hold one expert. Experts of one size share a pool of
// slots, whatever their layer.
//
// A router passes its picks to want(). The layer then calls fetch() whenever slots may have come
// free, runs the experts that have arrived, and releases each. One slot in a pool is enough.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "platform/region.h"
#include "store/eviction_policy.h"
#include "store/read_pool.h"

namespace ouzel {

enum Part : size_t { kGate, kUp, kDown, kParts };

struct Expert {
  size_t pool;
  std::array<Extents, kParts> parts;

  size_t place_in_slot(size_t part) const {
    size_t place = 0;
    for (size_t i = 0; i < part; ++i) place += place_bytes(parts[i]);
    return place;
  }
};

class ExpertCache {
 public:
  // Totals over all steps. An expert that had to be read is a miss, even if it was prefetched.
  struct Counts {
    uint64_t lookups = 0, hits = 0;
    uint64_t unused_bytes = 0;  // prefetched for experts that were then not picked
  };

  // One expert's counters and whereabouts. Any thread may read them, during a step too.
  struct Use {
    std::atomic<uint32_t> hits = 0, misses = 0;
    std::atomic<bool> has_slot = false, is_on_gpu = false;
  };

  // Experts are numbered through all the layers. Where a model loops, each pass has layers of its
  // own, and `owners` names for each layer the first one that runs the same experts.
  ExpertCache(ReadPool& reads, std::vector<Expert> experts,
              const std::vector<size_t>& experts_by_layer, const std::vector<size_t>& owners = {});

  // Sets the pools' sizes, between steps. One that shrinks keeps its highest-scoring experts.
  void resize(const std::vector<size_t>& slots_by_pool);
  // Reads experts into every empty slot, between steps.
  void fill(Watch& watch);
  // Like fill(), but returns at once, and reads whenever a drive is idle. Every expert must have
  // room. The reading goes on between steps, pauses if a pool shrinks, and resumes with its room.
  void fill_in_background();
  // Whether such reads may be under way. It stays true after the last of them.
  bool is_filling() const { return is_filling_; }
  // Forgets the experts that had not arrived when a failed step's reads were abandoned.
  void recover();

  void begin_step(size_t rows) { policy_.begin_step(rows); }
  // Takes a layer's picks [rows, top], protects them from eviction, and starts to read the misses.
  void want(size_t layer, const int32_t* picks, size_t rows, size_t top);
  // Starts to read more of the wanted experts, in order, as far as slots allow.
  void fetch();
  // Makes sure that the first expert still wanted is being read, taking a later one's slot if need
  // be.
  void fetch_first(Watch& watch);
  bool has(size_t expert, Part part) const;
  Planes data(size_t expert, Part part) const;
  void release(size_t expert);

  Slab slab_of(size_t expert) const;  // which must have a slot
  // The memory that a pool would give back, if it were resized.
  Slab beyond(size_t pool, size_t slots) const {
    return pools_[pool].region.from(slots * pools_[pool].slot_bytes);
  }

  // Whether the runtime has interleaved an expert since it was read.
  bool is_interleaved(size_t expert) const { return entries_[expert].is_interleaved; }
  void set_interleaved(size_t expert) { entries_[expert].is_interleaved = true; }

  // Whether prefetching can help this layer: it can miss.
  bool can_prefetch(size_t layer) const;
  // Takes the predicted picks of `rows` rows. Once all wanted experts have their slots, it protects
  // those from eviction until want() reaches their layer, and reads the absent ones while drives
  // are idle: the nearest layer's first, and those in order.
  void prefetch(size_t layer, std::span<const int32_t> ids, size_t rows);

  // The rest serves gpu::Tiers. An expert on the GPU is a hit, and its slot here is reused first.
  void set_on_gpu(size_t expert, bool is_on_gpu);
  // Wants an expert that no router picked, to preload it.
  void demand(size_t expert);
  // Returns the slot of a fully read expert, which cannot be evicted until end_loan().
  const uint8_t* lend(size_t expert);
  // Lends a slot for the caller to copy the expert into: a spare one, or with `evicts` that of an
  // expert with a lower score. Returns null if there is none.
  uint8_t* adopt(size_t expert, bool evicts);
  void end_loan(size_t expert) { --entries_[expert].loans; }

  const Expert& expert(size_t index) const { return experts_[index]; }
  size_t pool_count() const { return pools_.size(); }
  std::span<uint8_t> slot(size_t pool, size_t index) const {
    return {pools_[pool].address(index), pools_[pool].slot_bytes};
  }
  bool has_slot(size_t expert) const { return entries_[expert].slot != kNone; }
  bool is_whole(size_t expert) const;
  float score(size_t expert) const {
    float total = 0;
    for (size_t id = first_ids_[expert]; id != kNone; id = next_ids_[id]) {
      total += policy_.score(id);
    }
    return total;
  }

  size_t first_expert(size_t layer) const { return first_experts_[layer]; }
  size_t end_expert(size_t layer) const { return end_experts_[layer]; }
  bool was_hit(size_t wanted_expert) const { return !entries_[wanted_expert].was_missed; }
  const Counts& counts() const { return counts_; }
  std::span<const Use> uses() const { return uses_; }

 private:
  static constexpr size_t kNone = -1;

  // An expert with a slot may lack parts, where prefetching was cut short.
  struct Entry {
    size_t slot = kNone;
    bool is_wanted = false, is_predicted = false;
    bool was_missed = false;  // when it came to be wanted or predicted
    bool came_early = false;  // a miss that was prefetched, and so keeps no drive busy
    bool is_interleaved = false;
    int loans = 0;
    std::array<Ticket, kParts> tickets;
  };

  struct Prediction {
    size_t layer, expert;
    size_t issued_bytes = 0;  // of its reads before it was predicted
  };

  struct SlotPool {
    SlotPool(size_t slot_bytes, size_t experts)
        : slot_bytes(slot_bytes), experts(experts), region(slot_bytes * experts, true) {}
    uint8_t* address(size_t slot) const { return region.data() + slot * slot_bytes; }

    size_t slot_bytes, experts, held = 0;
    Region region;
    std::vector<size_t> owners;   // the expert in each slot, or kNone
    std::vector<size_t> doubled;  // those of them that are on the GPU too
  };

  void assign_spare_slots();
  void fetch_predicted();
  void end_predictions(size_t layer);
  bool find_slot(size_t expert);
  std::optional<size_t> find_victim(const SlotPool& pool, size_t slots) const;
  void shrink(SlotPool& pool, size_t slots);
  void assign(SlotPool& pool, size_t slot, size_t expert);
  void read_missing(size_t expert, decltype(&ReadPool::submit) submit = &ReadPool::submit_once);
  uint8_t* place(size_t expert, size_t part) const;
  size_t issued_bytes(size_t expert) const;
  bool is_spare(size_t owner) const { return owner == kNone || uses_[owner].is_on_gpu; }
  float worth(size_t expert) const { return uses_[expert].is_on_gpu ? -1 : score(expert); }
  bool holds_all() const;
  bool is_evictable(size_t expert) const;

  ReadPool& reads_;
  std::vector<Expert> experts_;
  std::vector<size_t> first_experts_, end_experts_;  // of each layer
  // The policy gives an expert an id for each pass that runs it. These chain its ids.
  std::vector<size_t> first_ids_, next_ids_;
  std::vector<Entry> entries_;
  std::vector<Use> uses_;
  std::deque<SlotPool> pools_;
  EvictionPolicy policy_;
  std::vector<size_t> wanted_;
  std::vector<Prediction> upcoming_;  // predicted, and not yet protected
  std::vector<Prediction> predicted_;
  size_t fetched_predictions_ = 0, last_layer_ = 0;
  bool is_filling_ = false;
  bool stays_full_ = false;  // filling was asked for, though it may be paused
  Counts counts_;
};

}  // namespace ouzel
