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
#include "runtime/runtime.h"

namespace ouzel::gpu {

class Tiers {
 public:
  Tiers(const Driver& driver, Streams& streams, ReadPool& reads, const Storage& storage);

  // Sets the pools' sizes, between steps. Memory is given back at once, and taken by load().
  void resize(const std::vector<size_t>& slots, const std::vector<size_t>& pinned_slots);
  void load();
  // Reads experts into every empty slot of both caches, between steps.
  void fill(Watch& watch);
  // Cleans up after a failed step, once the streams have finished and the reads were abandoned.
  void recover();

  // Takes a layer's picks [rows, top]. With `gathers`, a batch waits for all the experts that fit.
  // Unless `cpu_seconds` for a pick is 0, some of the misses may be left to the CPU.
  void want(size_t layer, const int32_t* picks, size_t rows, size_t top, bool gathers,
            double cpu_seconds);
  // Those misses. They stay in RAM until end_cpu().
  const std::vector<size_t>& for_cpu() const { return for_cpu_; }
  void end_cpu();
  void assume_link(double bytes_per_second) { byte_seconds_ = 1 / bytes_per_second; }
  // Takes the next layer's predicted picks for `rows` rows, the likeliest first. Those on the disk
  // are read in idle time, and those in RAM are left to upload_predicted().
  void prefetch(size_t layer, std::span<const int32_t> ids, size_t rows);
  // Takes a later layer's predicted picks. It reads those on the disk, if such guesses have lately
  // been right often enough to repay the drive's time.
  void read_ahead(size_t layer, std::span<const int32_t> ids);
  bool is_reading() const { return quiet_layers_ < kMostQuietLayers; }
  // Uploads a predicted expert if the link has time. Call it often between two layers' experts.
  void upload_predicted();
  // Returns the next batch of wanted experts, and makes the compute stream wait for their uploads.
  const std::vector<size_t>& begin_batch(Watch& watch);
  bool is_last_batch() const { return missing_.empty(); }
  // Call this once the batch's launches are queued.
  void end_batch();

  Planes planes(size_t expert, Part part) const;
  double link_byte_seconds() const { return byte_seconds_; }
  bool can_miss() const;
  size_t expert_count() const { return entries_.size(); }
  bool has_all() const;
  // How often an expert has taken a new place on the GPU.
  uint64_t moves() const { return moves_; }
  ExpertCache& ram() { return ram_; }
  uint64_t hits() const { return hits_; }

 private:
  static constexpr size_t kNone = -1;
  static constexpr size_t kMostQuietLayers = 200;  // without a read, after which none is expected

  struct Slot {
    size_t expert = kNone;
    double arrival = 0;                    // when its upload is expected to end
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
    bool is_guessed = false;      // by read_ahead()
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
  bool evict(SlotPool& pool, size_t count);
  void measure_link();
  void leave_to_cpu(std::span<const int32_t> picks, size_t first_expert, double pick_seconds);
  double now() const { return seconds_since(began_); }
  void keep_slots_empty(SlotPool& pool);
  void download(const SlotPool& pool, Slot& slot);
  bool upload(size_t expert);
  bool upload_arrived();
  void end_loans(bool waits);

  Streams& streams_;
  ReadPool& reads_;
  ExpertCache ram_;
  std::deque<SlotPool> pools_;
  std::vector<Entry> entries_;
  std::vector<size_t> batch_, missing_;    // the wanted experts that are on the GPU, and the others
  std::deque<size_t> predicted_;           // that have yet to be uploaded
  size_t spare_predictions_ = 0;           // how many more of them may be
  std::array<Mark, 4> last_uploads_ = {};  // the latest first
  size_t first_upcoming_ = kNone;  // in a large step, the first expert of the layers to come
  std::vector<size_t> for_cpu_;
  std::vector<size_t> admitted_;  // computed by the CPU, and worth an upload if the link has time
  float guess_precision_ = 1;
  size_t quiet_layers_ = kMostQuietLayers;
  float evicted_score_ = 0;  // of the last victim
  std::vector<Loan> loans_;
  const Watch::Clock::time_point began_ = Watch::Clock::now();
  double byte_seconds_ = 0, link_idle_at_ = 0;
  size_t batch_misses_ = 0, most_batch_misses_ = 0;
  uint64_t hits_ = 0, moves_ = 0;
};

}  // namespace ouzel::gpu
