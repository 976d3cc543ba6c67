// Experts in three tiers: slots on the GPU, the expert cache in pinned RAM, and the disk.
//
// An expert that is uploaded gives up its slot in RAM, and one that is evicted from the GPU is
// downloaded into such a slot, so the two caches add up. Until the slot is reused the bytes stay in
// it, and an expert that is evicted by then need not be copied. Some slots on the GPU are emptied
// in advance, so that no miss waits for an eviction.
#pragma once

#include <deque>

#include "gpu/memory.h"
#include "gpu/streams.h"
#include "store/expert_cache.h"

namespace ouzel::gpu {

class Tiers {
 public:
  Tiers(const Driver& driver, Streams& streams, ReadPool& reads, const std::vector<Expert>& experts,
        const std::vector<size_t>& experts_by_layer);

  // Sets the pools' sizes, between steps. Memory is given back at once, and taken by load().
  void resize(const std::vector<size_t>& slots, const std::vector<size_t>& pinned_slots);
  void load();
  // Reads experts into every empty slot of both caches, between steps.
  void fill(Watch& watch);
  // Cleans up after a failed step, once the streams have finished and the reads were abandoned.
  void recover();

  // Takes a layer's picks [rows, top]. With `gathers`, a batch waits for all the experts that fit.
  void want(size_t layer, const int32_t* picks, size_t rows, size_t top, bool gathers);
  // Takes the next layer's predicted picks, the likeliest first. Those on the disk are read in idle
  // time, and a few of those in RAM are uploaded while this layer computes.
  void prefetch(size_t layer, std::span<const int32_t> ids);
  // Returns the next batch of wanted experts, and makes the compute stream wait for their uploads.
  const std::vector<size_t>& begin_batch(Watch& watch);
  bool is_last_batch() const { return missing_.empty(); }
  // Call this once the batch's launches are queued.
  void end_batch();

  Planes planes(size_t expert, Part part) const;
  bool can_miss() const;
  ExpertCache& ram() { return ram_; }
  uint64_t hits() const { return hits_; }

 private:
  static constexpr size_t kNone = -1;

  struct Slot {
    size_t expert = kNone;
    Mark filled = 0, used = 0, saved = 0;  // its last use on the streams up, compute and down
  };

  struct SlotPool {
    SlotPool(const Driver& driver, size_t slot_bytes, size_t experts)
        : slot_bytes(slot_bytes),
          experts(experts),
          memory(driver, slot_bytes * experts),
          pins(driver) {}
    Address address(size_t slot) const { return memory.data() + slot * slot_bytes; }

    size_t slot_bytes, experts, wanted_slots = 0, pinned_slots = 0;
    DeviceRegion memory;
    Pins pins;
    std::vector<Slot> slots;
    std::deque<size_t> empty;  // the longest empty first, whose last copy has finished
  };

  struct Entry {
    size_t slot = kNone;
    Mark saved = 0;
    bool is_wanted = false, is_predicted = false;
    bool was_prefetched = false;  // and so counts as a miss
  };

  // A slot in RAM that a copy in flight is using.
  struct Loan {
    size_t expert;
    Stream* stream;
    Mark mark;
  };

  SlotPool& pool_of(size_t expert) { return pools_[ram_.expert(expert).pool]; }
  void pin();
  void shrink(SlotPool& pool);
  bool evict_one(SlotPool& pool);
  void download(const SlotPool& pool, Slot& slot);
  bool upload(size_t expert);
  bool upload_arrived();
  void upload_predicted();
  void end_loans(bool waits);

  Streams& streams_;
  ReadPool& reads_;
  ExpertCache ram_;
  std::deque<SlotPool> pools_;
  std::vector<Entry> entries_;
  std::vector<size_t> batch_, missing_;  // the wanted experts that are on the GPU, and the others
  std::vector<size_t> predicted_;
  std::vector<Loan> loans_;
  size_t batch_misses_ = 0, most_batch_misses_ = 0;
  uint64_t hits_ = 0;
};

}  // namespace ouzel::gpu
