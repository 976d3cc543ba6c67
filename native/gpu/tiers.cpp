#include "gpu/tiers.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ouzel::gpu {
namespace {

// In prefill, a batch has this many misses, which are uploaded while the batch before computes.
constexpr size_t kBatchMisses = 8, kEmptySlots = 2 * kBatchMisses;
constexpr size_t kPrefetchedExperts = 2;

}  // namespace

Tiers::Tiers(const Driver& driver, Streams& streams, ReadPool& reads,
             const std::vector<Expert>& experts, const std::vector<size_t>& experts_by_layer)
    : streams_(streams),
      reads_(reads),
      ram_(reads, experts, experts_by_layer),
      entries_(experts.size()) {
  for (size_t i = 0; i < ram_.pool_count(); ++i) {
    const size_t count = std::ranges::count(experts, i, &Expert::pool);
    pools_.emplace_back(driver, ram_.slot(i, 0).size(), count);
  }
}

void Tiers::resize(const std::vector<size_t>& slots, const std::vector<size_t>& pinned_slots) {
  end_loans(true);
  for (size_t i = 0; i < pools_.size(); ++i) {
    pools_[i].wanted_slots = slots.at(i);
    pools_[i].pins.shrink(pools_[i].pinned_slots = pinned_slots.at(i));
  }
  ram_.resize(pinned_slots);
  for (SlotPool& pool : pools_) shrink(pool);
}

void Tiers::pin() {
  for (size_t i = 0; i < pools_.size(); ++i) {
    pools_[i].pins.grow(pools_[i].pinned_slots, [&](size_t slot) { return ram_.slot(i, slot); });
  }
}

// The lowest-scoring experts are evicted to RAM, and those in the last slots move into the gaps.
void Tiers::shrink(SlotPool& pool) {
  const size_t count = pool.wanted_slots;
  if (count >= pool.slots.size()) return;
  pin();
  while (pool.slots.size() - pool.empty.size() > count) {
    if (!evict_one(pool)) throw std::logic_error("an expert is still wanted after its step");
  }
  std::erase_if(pool.empty, [&](size_t slot) { return slot >= count; });
  for (size_t slot = count; slot < pool.slots.size(); ++slot) {
    if (const size_t expert = pool.slots[slot].expert; expert != kNone) {
      const size_t gap = entries_[expert].slot = pool.empty.front();
      pool.empty.pop_front();
      pool.slots[gap].expert = expert;
      streams_.down.copy(pool.address(gap), pool.address(slot), pool.slot_bytes);
    }
  }
  pool.slots.resize(count);
  streams_.down.finish();
  pool.memory.shrink(count * pool.slot_bytes);
}

void Tiers::load() {
  pin();
  for (SlotPool& pool : pools_) {
    pool.memory.grow(pool.wanted_slots * pool.slot_bytes);
    for (size_t slot = pool.slots.size(); slot < pool.wanted_slots; ++slot) {
      pool.empty.push_back(slot);
    }
    pool.slots.resize(pool.wanted_slots);
  }
}

void Tiers::fill(Watch& watch) {
  std::vector<size_t> taken(pools_.size());
  for (size_t expert = 0; expert < entries_.size(); ++expert) {
    const size_t pool = ram_.expert(expert).pool;
    if (entries_[expert].slot == kNone && taken[pool]++ < pools_[pool].empty.size()) {
      ram_.demand(expert);
      missing_.push_back(expert);
    }
  }
  most_batch_misses_ = kBatchMisses;
  for (const double total = missing_.size(); !missing_.empty(); batch_.clear(), batch_misses_ = 0) {
    watch.set_progress(1 - missing_.size() / total);
    begin_batch(watch);
  }
  end_loans(true);
  ram_.fill(watch);
}

void Tiers::recover() {
  for (const Loan& loan : std::exchange(loans_, {})) ram_.end_loan(loan.expert);
  for (Entry& entry : entries_) entry.is_wanted = entry.is_predicted = entry.was_prefetched = false;
  batch_.clear(), missing_.clear(), predicted_.clear(), batch_misses_ = 0;
  ram_.recover();
}

void Tiers::want(size_t layer, const int32_t* picks, size_t rows, size_t top, bool gathers) {
  ram_.want(layer, picks, rows, top);
  const size_t first = ram_.first_expert(layer);
  for (int32_t id : std::span(picks, rows * top)) entries_[first + id].is_wanted = true;
  for (size_t expert = first; expert < ram_.end_expert(layer); ++expert) {
    Entry& entry = entries_[expert];
    if (entry.is_wanted) (entry.slot == kNone ? missing_ : batch_).push_back(expert);
    hits_ += entry.is_wanted && entry.slot != kNone && !entry.was_prefetched;
    entry.is_predicted = entry.was_prefetched = false;
  }
  most_batch_misses_ = gathers ? kNone : kBatchMisses;
  upload_arrived();
}

void Tiers::prefetch(size_t layer, std::span<const int32_t> ids) {
  end_loans(false);
  if (ram_.can_prefetch(layer)) ram_.prefetch(layer, ids, 1);
  for (int32_t id : ids) predicted_.push_back(ram_.first_expert(layer) + id);
}

const std::vector<size_t>& Tiers::begin_batch(Watch& watch) {
  const auto has_arrived = [&](size_t expert) { return ram_.is_whole(expert); };
  while (upload_arrived()) {
    end_loans(!ram_.has_slot(missing_.front()));
    ram_.fetch();
    if (most_batch_misses_ != kNone && !batch_.empty()) break;
    ram_.fetch_first(watch);
    reads_.wait([&] { return std::ranges::any_of(missing_, has_arrived); }, watch);
  }
  Mark filled = 0;
  for (size_t expert : batch_) {
    filled = std::max(filled, pool_of(expert).slots[entries_[expert].slot].filled);
  }
  streams_.compute.follow(streams_.up, filled);
  return batch_;
}

// Uploads the misses that have reached RAM. Returns whether the batch should wait for more.
bool Tiers::upload_arrived() {
  for (auto next = missing_.begin(); next != missing_.end();) {
    if (!ram_.is_whole(*next)) {
      ++next;
      continue;
    }
    if (batch_misses_ == most_batch_misses_ || !upload(*next)) return false;
    ram_.release(*next);
    batch_.push_back(*next), ++batch_misses_;
    next = missing_.erase(next);
  }
  return !missing_.empty() && batch_misses_ < most_batch_misses_;
}

void Tiers::end_batch() {
  SlotPool& pool = pool_of(batch_.front());
  const bool holds_all = pool.slots.size() == pool.experts;
  const Mark used = holds_all ? 0 : streams_.compute.mark();
  for (size_t expert : batch_) {
    entries_[expert].is_wanted = false;
    pool.slots[entries_[expert].slot].used = used;
  }
  batch_.clear(), batch_misses_ = 0;
  if (missing_.empty()) upload_predicted();
  end_loans(false);
  const size_t empty = holds_all ? 0 : std::min(kEmptySlots, pool.slots.size() / 2);
  while (pool.empty.size() < empty && evict_one(pool)) {
  }
}

// Uploads predicted picks. A wrong one delays the next layer's misses, so only as many go as one
// layer's work can hide.
void Tiers::upload_predicted() {
  size_t uploaded = 0;
  for (size_t expert : std::exchange(predicted_, {})) {
    Entry& entry = entries_[expert];
    const SlotPool& pool = pool_of(expert);
    if (pool.slots.size() < 2 * kEmptySlots) return;  // too few slots to spare any
    if (entry.slot == kNone && uploaded < kPrefetchedExperts && ram_.is_whole(expert)) {
      uploaded += entry.was_prefetched = upload(expert);
    }
    entry.is_predicted = true;
  }
}

Planes Tiers::planes(size_t expert, Part part) const {
  const Expert& stored = ram_.expert(expert);
  const Address slot = pools_[stored.pool].address(entries_[expert].slot);
  return locate(stored.parts[part], slot + stored.place_in_slot(part));
}

bool Tiers::can_miss() const {
  return std::ranges::any_of(pools_,
                             [](const SlotPool& pool) { return pool.slots.size() < pool.experts; });
}

bool Tiers::evict_one(SlotPool& pool) {
  Slot* victim = nullptr;
  float lowest = std::numeric_limits<float>::infinity();
  for (Slot& slot : pool.slots) {
    if (slot.expert == kNone) continue;
    if (const float score = ram_.score(slot.expert); score < lowest) {
      const Entry& entry = entries_[slot.expert];
      if (!entry.is_wanted && !entry.is_predicted) lowest = score, victim = &slot;
    }
  }
  if (!victim) return false;
  if (!ram_.is_whole(victim->expert)) download(pool, *victim);
  ram_.set_on_gpu(victim->expert, false);
  entries_[std::exchange(victim->expert, kNone)].slot = kNone;
  pool.empty.push_back(victim - pool.slots.data());
  return true;
}

// Copies an evicted expert to RAM. It evicts another there only if waiting for the copies in flight
// frees no slot.
void Tiers::download(const SlotPool& pool, Slot& slot) {
  uint8_t* place = ram_.adopt(slot.expert, false);
  if (!place) {
    end_loans(true);
    place = ram_.adopt(slot.expert, true);
  }
  if (!place) return;
  streams_.down.follow(streams_.up, slot.filled);
  streams_.down.download(place, pool.address(&slot - pool.slots.data()), pool.slot_bytes);
  slot.saved = entries_[slot.expert].saved = streams_.down.mark();
  loans_.push_back({slot.expert, &streams_.down, slot.saved});
}

bool Tiers::upload(size_t expert) {
  SlotPool& pool = pool_of(expert);
  if (pool.empty.empty() && !evict_one(pool)) return false;
  Entry& entry = entries_[expert];
  Slot& slot = pool.slots[pool.empty.front()];
  streams_.up.follow(streams_.compute, slot.used);
  streams_.up.follow(streams_.down, std::max(slot.saved, entry.saved));
  streams_.up.upload(pool.address(pool.empty.front()), ram_.lend(expert), pool.slot_bytes);
  slot.filled = streams_.up.mark();
  loans_.push_back({expert, &streams_.up, slot.filled});

  slot.expert = expert, entry.slot = pool.empty.front();
  pool.empty.pop_front();
  ram_.set_on_gpu(expert, true);
  return true;
}

void Tiers::end_loans(bool waits) {
  if (waits) {
    for (const Loan& loan : loans_) loan.stream->wait(loan.mark);
  }
  std::erase_if(loans_, [&](const Loan& loan) {
    if (!loan.stream->has_passed(loan.mark)) return false;
    ram_.end_loan(loan.expert);
    return true;
  });
}

}  // namespace ouzel::gpu
