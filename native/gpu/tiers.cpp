#include "gpu/tiers.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ouzel::gpu {
namespace {

// A prompt's wave copies so many experts while the one before it computes.
constexpr size_t kWaveMisses = 8, kEmptySlots = 2 * kWaveMisses;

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
  for (Pool& pool : pools_) shrink(pool);
}

void Tiers::pin() {
  for (size_t i = 0; i < pools_.size(); ++i) {
    pools_[i].pins.grow(pools_[i].pinned_slots, [&](size_t slot) { return ram_.slot(i, slot); });
  }
}

// The least popular experts go down, and those in the last slots move into their places.
void Tiers::shrink(Pool& pool) {
  const size_t count = pool.wanted_slots;
  if (count >= pool.slots.size()) return;
  pin();
  while (pool.slots.size() - pool.empty.size() > count) evict_one(pool);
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
  for (Pool& pool : pools_) {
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
  for (const double total = missing_.size(); !missing_.empty(); wave_.clear()) {
    watch.set_progress(1 - missing_.size() / total);
    begin_wave(false, watch);
  }
  end_loans(true);
  ram_.fill(watch);
}

void Tiers::recover() {
  for (const Loan& loan : std::exchange(loans_, {})) ram_.end_loan(loan.expert);
  for (Entry& entry : entries_) entry.is_wanted = false;
  wave_.clear(), missing_.clear();
  ram_.recover();
}

void Tiers::want(size_t layer, const int32_t* picks, size_t rows, size_t top) {
  end_loans(false);
  ram_.want(layer, picks, rows, top);
  const size_t first = ram_.first_expert(layer);
  for (int32_t id : std::span(picks, rows * top)) entries_[first + id].is_wanted = true;
  for (size_t expert = first; expert < ram_.first_expert(layer + 1); ++expert) {
    const Entry& entry = entries_[expert];
    if (entry.is_wanted) (entry.slot == kNone ? missing_ : wave_).push_back(expert);
  }
  hits_ += wave_.size();
}

const std::vector<size_t>& Tiers::begin_wave(bool gathers, Watch& watch) {
  const auto has_arrived = [&](size_t expert) { return ram_.is_whole(expert); };
  const size_t most = gathers ? kNone : wave_.size() + kWaveMisses;
  while (!missing_.empty() && wave_.size() < most) {
    if (const auto next = std::ranges::find_if(missing_, has_arrived); next != missing_.end()) {
      if (Pool& pool = pool_of(*next); pool.empty.empty() && !evict_one(pool)) break;
      raise(*next);
      missing_.erase(next);
      continue;
    }
    end_loans(!ram_.has_slot(missing_.front()));
    ram_.fetch();
    if (!gathers && !wave_.empty()) break;
    ram_.insist(watch);
    reads_.wait([&] { return std::ranges::any_of(missing_, has_arrived); }, watch);
  }
  streams_.compute.follow(streams_.up, newest_);
  return wave_;
}

void Tiers::end_wave() {
  Pool& pool = pool_of(wave_.front());
  const bool holds_all = pool.slots.size() == pool.experts;
  const Mark used = holds_all ? 0 : streams_.compute.mark();
  for (size_t expert : wave_) {
    entries_[expert].is_wanted = false;
    pool.slots[entries_[expert].slot].used = used;
  }
  wave_.clear();
  const size_t empty = holds_all ? 0 : std::min(kEmptySlots, pool.slots.size() / 2);
  while (pool.empty.size() < empty && evict_one(pool)) {
  }
}

Planes Tiers::planes(size_t expert, Part part) const {
  const Expert& stored = ram_.expert(expert);
  const Address slot = pools_[stored.pool].address(entries_[expert].slot);
  return locate(stored.parts[part], slot + stored.place_in_slot(part));
}

bool Tiers::reads_ahead() const {
  return std::ranges::any_of(pools_, [](const Pool& pool) {
    return pool.slots.size() + pool.pinned_slots < pool.experts;
  });
}

bool Tiers::evict_one(Pool& pool) {
  Slot* victim = nullptr;
  float lowest = std::numeric_limits<float>::infinity();
  for (Slot& slot : pool.slots) {
    if (slot.expert == kNone) continue;
    if (const float score = ram_.score(slot.expert); score < lowest) {
      if (!entries_[slot.expert].is_wanted) lowest = score, victim = &slot;
    }
  }
  if (!victim) return false;
  if (!ram_.is_whole(victim->expert)) save(pool, *victim);
  ram_.set_above(victim->expert, false);
  entries_[std::exchange(victim->expert, kNone)].slot = kNone;
  pool.empty.push_back(victim - pool.slots.data());
  return true;
}

// An expert in RAM gives way only once no slot is left that a finished copy would free.
void Tiers::save(const Pool& pool, Slot& slot) {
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

void Tiers::raise(size_t expert) {
  Pool& pool = pool_of(expert);
  Entry& entry = entries_[expert];
  Slot& slot = pool.slots[pool.empty.front()];
  streams_.up.follow(streams_.compute, slot.used);
  streams_.up.follow(streams_.down, std::max(slot.saved, entry.saved));
  streams_.up.upload(pool.address(pool.empty.front()), ram_.lend(expert), pool.slot_bytes);
  slot.filled = newest_ = streams_.up.mark();
  loans_.push_back({expert, &streams_.up, newest_});

  slot.expert = expert, entry.slot = pool.empty.front();
  pool.empty.pop_front();
  ram_.release(expert);
  ram_.set_above(expert, true);
  wave_.push_back(expert);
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
