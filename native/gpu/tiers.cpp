#include "gpu/tiers.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

namespace ouzel::gpu {
namespace {

// In prefill, a batch has this many misses, which are uploaded while the batch before computes.
constexpr size_t kBatchMisses = 8, kEmptySlots = 2 * kBatchMisses;
constexpr float kLeastPrecision = 0.4, kPrecisionRate = 0.02;
constexpr size_t kMostAdmitted = 16;
constexpr double kHandoverSeconds = 10e-6;  // that the CPU's share costs beyond its arithmetic
constexpr size_t kSlotsPerPrediction = 3;   // so that predictions never flush a pool

}  // namespace

Tiers::Tiers(const Driver& driver, Streams& streams, ReadPool& reads, const Storage& storage)
    : streams_(streams),
      reads_(reads),
      ram_(reads, storage.experts, storage.experts_by_layer, storage.expert_owners),
      entries_(storage.experts.size()) {
  for (size_t i = 0; i < ram_.pool_count(); ++i) {
    const size_t count = std::ranges::count(storage.experts, i, &Expert::pool);
    pools_.emplace_back(driver, ram_.slot(i, 0).size(), count);
  }
}

void Tiers::resize(const std::vector<size_t>& slots, const std::vector<size_t>& pinned_slots) {
  end_loans(true);
  first_upcoming_ = kNone;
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
  if (const size_t held = pool.slots.size() - pool.empty.size(); held > count) {
    if (!evict(pool, held - count)) throw std::logic_error("an expert is wanted after its step");
  }
  std::erase_if(pool.empty, [&](size_t slot) { return slot >= count; });
  for (size_t slot = count; slot < pool.slots.size(); ++slot) {
    if (const size_t expert = pool.slots[slot].expert; expert != kNone) {
      const size_t gap = entries_[expert].slot = pool.empty.front();
      pool.empty.pop_front();
      pool.slots[gap].expert = expert, ++moves_;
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
  if (byte_seconds_ == 0 && can_miss()) measure_link();
}

// Times uploads to an empty slot. They are no part of a step's traffic.
void Tiers::measure_link() {
  constexpr size_t kTries = 4;
  const SlotPool& pool = pools_.front();
  if (pool.empty.empty() || pool.pinned_slots == 0) return;
  streams_.finish();
  double seconds = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < kTries; ++i) {
    const double began = now();
    streams_.up.upload(pool.address(pool.empty.front()), ram_.slot(0, 0).data(), pool.slot_bytes);
    streams_.up.finish();
    seconds = std::min(seconds, now() - began);
  }
  streams_.up.uploaded_bytes -= kTries * pool.slot_bytes;
  byte_seconds_ = seconds / pool.slot_bytes;
}

void Tiers::fill(Watch& watch) {
  // Every layer gets its share, so that a prompt's misses are spread over all of its work.
  std::vector<size_t> due(pools_.size());
  for (size_t expert = 0; expert < entries_.size(); ++expert) {
    const size_t index = ram_.expert(expert).pool;
    const SlotPool& pool = pools_[index];
    const size_t absent = pool.experts - (pool.slots.size() - pool.empty.size());
    if (entries_[expert].slot == kNone && (due[index] += pool.empty.size()) >= absent) {
      due[index] -= absent;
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
  end_cpu();
  for (Entry& entry : entries_) entry.is_wanted = entry.is_predicted = entry.was_prefetched = false;
  batch_.clear(), missing_.clear(), predicted_.clear(), admitted_.clear(), batch_misses_ = 0;
  ram_.recover();
}

void Tiers::want(size_t layer, const int32_t* picks, size_t rows, size_t top, bool gathers,
                 double cpu_seconds) {
  ram_.want(layer, picks, rows, top);
  const size_t first = ram_.first_expert(layer);
  for (int32_t id : std::span(picks, rows * top)) entries_[first + id].is_wanted = true;
  for (size_t expert = first; expert < ram_.end_expert(layer); ++expert) {
    Entry& entry = entries_[expert];
    if (entry.is_wanted) (entry.slot == kNone ? missing_ : batch_).push_back(expert);
    hits_ += entry.is_wanted && entry.slot != kNone && !entry.was_prefetched;
    entry.is_predicted = entry.was_prefetched = false;
    if (entry.is_wanted && !ram_.was_hit(expert)) quiet_layers_ = 0;
    if (std::exchange(entry.is_guessed, false)) {
      guess_precision_ += kPrecisionRate * (entry.is_wanted - guess_precision_);
    }
  }
  ++quiet_layers_;
  most_batch_misses_ = gathers ? kNone : kBatchMisses;
  first_upcoming_ = gathers ? kNone : ram_.end_expert(layer);
  predicted_.clear();
  if (cpu_seconds > 0) leave_to_cpu({picks, rows * top}, first, cpu_seconds);
  upload_arrived();
}

// Gives each expert that is in RAM, and has not yet arrived on the GPU, to the side that would be
// done with it first. Those with the best scores are offered to the link first, as it keeps them.
void Tiers::leave_to_cpu(std::span<const int32_t> picks, size_t first_expert, double pick_seconds) {
  const double start = now();
  double cpu_end = start + kHandoverSeconds, link_end = std::max(start, link_idle_at_);
  const auto takes = [&](size_t expert, double arrival) {
    const double end = cpu_end + pick_seconds * std::ranges::count(picks, expert - first_expert);
    if (end >= arrival || !ram_.is_whole(expert)) return false;
    ram_.lend(expert), ram_.release(expert);
    for_cpu_.push_back(expert), entries_[expert].is_wanted = false;
    return cpu_end = end, true;
  };
  std::erase_if(batch_, [&](size_t expert) {
    const Slot& slot = pool_of(expert).slots[entries_[expert].slot];
    return slot.arrival > start && !streams_.up.has_passed(slot.filled) &&
           takes(expert, slot.arrival);
  });
  std::ranges::sort(missing_, std::greater(), [&](size_t expert) { return ram_.score(expert); });
  std::erase_if(missing_, [&](size_t expert) {
    const double arrival = link_end + pool_of(expert).slot_bytes * byte_seconds_;
    return takes(expert, arrival) || (link_end = arrival, false);
  });
  std::ranges::sort(missing_);  // as the cache in RAM reads them
  for (size_t expert : for_cpu_ | std::views::reverse) {
    if (ram_.score(expert) > evicted_score_) admitted_.push_back(expert);
  }
  if (admitted_.size() > kMostAdmitted) {
    admitted_.erase(admitted_.begin(), admitted_.end() - kMostAdmitted);
  }
}

void Tiers::end_cpu() {
  for (size_t expert : std::exchange(for_cpu_, {})) ram_.end_loan(expert);
}

void Tiers::prefetch(size_t layer, std::span<const int32_t> ids, size_t rows) {
  end_loans(false);
  const size_t first = ram_.first_expert(layer), slots = pool_of(first).slots.size();
  std::vector<int32_t> on_disk;
  for (int32_t id : ids) {
    if (entries_[first + id].slot != kNone) continue;
    predicted_.push_back(first + id);
    if (rows == 1 || !ram_.is_whole(first + id)) on_disk.push_back(id);
  }
  if (ram_.can_prefetch(layer)) ram_.prefetch(layer, on_disk, rows);
  spare_predictions_ = slots < 2 * kEmptySlots ? 0 : slots / kSlotsPerPrediction;
  for (int32_t id : ids) entries_[first + id].is_predicted = rows == 1 && spare_predictions_ > 0;
}

void Tiers::read_ahead(size_t layer, std::span<const int32_t> ids) {
  const size_t first = ram_.first_expert(layer);
  std::vector<int32_t> on_disk;
  for (int32_t id : ids) {
    if (entries_[first + id].slot != kNone || ram_.has_slot(first + id)) continue;
    entries_[first + id].is_guessed = true;
    on_disk.push_back(id);
  }
  const bool has_room =
      pool_of(first).pinned_slots >= 8 * ids.size() + kEmptySlots;  // for the misses
  if (has_room && guess_precision_ >= kLeastPrecision) ram_.prefetch(layer, on_disk, 1);
}

// A wrong prediction delays the next layer's misses, so in decoding each waits for an idle link.
void Tiers::upload_predicted() {
  const bool is_large = first_upcoming_ != kNone;
  const bool predicts = !predicted_.empty() && spare_predictions_ > 0;
  if (!predicts && (admitted_.empty() || is_large)) return;
  if (!batch_.empty() || !missing_.empty()) return;
  if (!streams_.up.has_passed(is_large ? last_uploads_.back() : last_uploads_.front())) return;
  const size_t expert = predicts ? predicted_.front() : admitted_.back();
  predicts ? predicted_.pop_front() : admitted_.pop_back();
  Entry& entry = entries_[expert];
  if (entry.slot != kNone || !ram_.is_whole(expert)) return;
  if (!is_large) link_idle_at_ = 0;
  if (upload(expert) && predicts) {
    entry.is_predicted = entry.was_prefetched = true;
    --spare_predictions_;
  }
  if (is_large) keep_slots_empty(pool_of(expert));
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
  if (batch_.empty()) return upload_predicted();  // the CPU has them all
  SlotPool& pool = pool_of(batch_.front());
  const bool holds_all = pool.slots.size() == pool.experts;
  const Mark used = holds_all ? 0 : streams_.compute.mark();
  for (size_t expert : batch_) {
    entries_[expert].is_wanted = false;
    pool.slots[entries_[expert].slot].used = used;
  }
  batch_.clear(), batch_misses_ = 0;
  upload_predicted();
  end_loans(false);
  keep_slots_empty(pool);
}

// Finding victims takes a look at every slot, so it waits until several are needed.
void Tiers::keep_slots_empty(SlotPool& pool) {
  const size_t count = std::min(kEmptySlots, pool.slots.size() / 2);
  if (pool.slots.size() < pool.experts && count > 0 && pool.empty.size() <= count / 2) {
    evict(pool, count - pool.empty.size());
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

bool Tiers::has_all() const {
  return std::ranges::all_of(pools_, [](const SlotPool& pool) {
    return pool.slots.size() == pool.experts && pool.empty.empty();
  });
}

// Evicts the experts with the lowest scores, and returns whether there were so many to spare. A
// large step will need those of the layers to come whatever their scores, so they go last.
bool Tiers::evict(SlotPool& pool, size_t count) {
  constexpr float kUpcoming = 1e3;
  using Victim = std::pair<float, Slot*>;
  std::vector<Victim> victims;  // a heap, with the highest score on top
  for (Slot& slot : pool.slots) {
    if (slot.expert == kNone) continue;
    const float score = ram_.score(slot.expert) + (slot.expert >= first_upcoming_) * kUpcoming;
    if (victims.size() == count && score >= victims.front().first) continue;
    if (entries_[slot.expert].is_wanted || entries_[slot.expert].is_predicted) continue;
    victims.emplace_back(score, &slot), std::ranges::push_heap(victims);
    if (victims.size() > count) std::ranges::pop_heap(victims), victims.pop_back();
  }
  std::ranges::sort_heap(victims);
  end_loans(false);
  for (const auto& [score, victim] : victims) {
    evicted_score_ = ram_.score(victim->expert);
    if (!ram_.is_whole(victim->expert)) download(pool, *victim);
    ram_.set_on_gpu(victim->expert, false);
    entries_[std::exchange(victim->expert, kNone)].slot = kNone;
    pool.empty.push_back(victim - pool.slots.data());
  }
  return victims.size() == count;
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
  if (pool.empty.empty() && !evict(pool, 1)) return false;
  Entry& entry = entries_[expert];
  Slot& slot = pool.slots[pool.empty.front()];
  streams_.up.follow(streams_.compute, slot.used);
  streams_.up.follow(streams_.down, std::max(slot.saved, entry.saved));
  streams_.up.upload(pool.address(pool.empty.front()), ram_.lend(expert), pool.slot_bytes);
  slot.filled = streams_.up.mark();
  slot.arrival = link_idle_at_ = std::max(now(), link_idle_at_) + pool.slot_bytes * byte_seconds_;
  std::shift_right(last_uploads_.begin(), last_uploads_.end(), 1);
  last_uploads_.front() = slot.filled, ++moves_;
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
