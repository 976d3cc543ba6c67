#include "store/expert_cache.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace ouzel {
namespace {

// Enough to keep the drive busy. More would let a prompt's misses flush popular experts.
constexpr size_t kMissesAhead = 16;

size_t place_in_slot(const Expert& expert, size_t part) {
  size_t place = 0;
  for (size_t i = 0; i < part; ++i) place += place_bytes(expert.parts[i]);
  return place;
}

}  // namespace

ExpertCache::ExpertCache(ReadPool& reads, std::vector<Expert> experts)
    : reads_(reads),
      experts_(std::move(experts)),
      entries_(experts_.size()),
      popularity_(experts_.size()) {
  for (size_t pool = 0;; ++pool) {
    size_t members = 0, slot_bytes = 0;
    for (const Expert& expert : experts_) {
      if (expert.pool != pool) continue;
      ++members;
      slot_bytes = std::max(slot_bytes, place_in_slot(expert, kParts));
    }
    if (members == 0) return;
    pools_.emplace_back(slot_bytes, members);
  }
}

void ExpertCache::resize(const std::vector<size_t>& slots_by_pool) {
  for (size_t i = 0; i < pools_.size(); ++i) {
    Pool& pool = pools_[i];
    const size_t slots = slots_by_pool.at(i);
    shrink(pool, slots);
    pool.region.resize(slots * pool.slot_bytes);
    pool.owners.resize(slots, kNone);
  }
}

void ExpertCache::shrink(Pool& pool, size_t slots) {
  for (size_t slot = slots; slot < pool.owners.size(); ++slot) {
    const size_t expert = pool.owners[slot];
    if (expert == kNone) continue;
    assign(pool, slot, kNone);
    const std::optional<size_t> victim = find_victim(pool, slots);
    if (!victim) continue;
    const size_t rival = pool.owners[*victim];
    if (rival == kNone || popularity_.score(rival) < popularity_.score(expert)) {
      std::memcpy(pool.address(*victim), pool.address(slot), pool.slot_bytes);
      assign(pool, *victim, expert);
    }
  }
}

void ExpertCache::fill(Watch& watch) {
  std::vector<size_t> next_slots(pools_.size());
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    const std::vector<size_t>& owners = pools_[experts_[expert].pool].owners;
    size_t& slot = next_slots[experts_[expert].pool];
    while (slot < owners.size() && owners[slot] != kNone) ++slot;
    if (slot < owners.size() && entries_[expert].slot == kNone) read_into(slot, expert);
  }
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    watch.set_progress(double(expert) / experts_.size());
    if (entries_[expert].slot != kNone) reads_.wait([&] { return is_whole(expert); }, watch);
  }
}

void ExpertCache::recover() {
  wanted_.clear();
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    Entry& entry = entries_[expert];
    if (entry.slot != kNone && !is_whole(expert)) {
      assign(pools_[experts_[expert].pool], entry.slot, kNone);
    }
    entry.wanted = entry.was_missed = false;
  }
}

void ExpertCache::want(size_t expert, size_t rows) {
  popularity_.use(expert, rows);
  entries_[expert].wanted = true;
  wanted_.push_back(expert);
  ++lookups_;
  hits_ += entries_[expert].slot != kNone;
}

void ExpertCache::fetch() {
  size_t misses = 0;
  for (size_t expert : wanted_) {
    Entry& entry = entries_[expert];
    if (entry.slot == kNone) {
      const Pool& pool = pools_[experts_[expert].pool];
      const std::optional<size_t> victim = find_victim(pool, pool.owners.size());
      if (!victim) return;
      read_into(*victim, expert);
      entry.was_missed = true;
    }
    if (entry.was_missed && ++misses == kMissesAhead) return;
  }
}

void ExpertCache::insist() {
  const size_t first = wanted_.front();
  if (entries_[first].slot != kNone) return;
  // Misses are read in order, so every slot holds a later expert that is already whole.
  const auto last = std::find_if(wanted_.rbegin(), wanted_.rend(),
                                 [&](size_t expert) { return is_whole(expert); });
  if (last == wanted_.rend()) throw std::logic_error("an expert pool has no slot");
  read_into(entries_[*last].slot, first);
}

bool ExpertCache::has(size_t expert, Part part) const {
  return entries_[expert].slot != kNone && entries_[expert].tickets[part].is_done();
}

bool ExpertCache::is_whole(size_t expert) const {
  return has(expert, kGate) && has(expert, kUp) && has(expert, kDown);
}

Planes ExpertCache::data(size_t expert, Part part) const {
  const Expert& stored = experts_[expert];
  const uint8_t* slot = pools_[stored.pool].address(entries_[expert].slot);
  return locate(stored.parts[part], slot + place_in_slot(stored, part));
}

void ExpertCache::release(size_t expert) {
  entries_[expert].wanted = entries_[expert].was_missed = false;
  std::erase(wanted_, expert);
}

// Among the first `slots`: an empty one, or that of the least popular expert that is not wanted.
std::optional<size_t> ExpertCache::find_victim(const Pool& pool, size_t slots) const {
  std::optional<size_t> victim;
  float lowest = std::numeric_limits<float>::infinity();
  for (size_t slot = 0; slot < slots; ++slot) {
    const size_t owner = pool.owners[slot];
    if (owner == kNone) return slot;
    if (popularity_.score(owner) < lowest && !entries_[owner].wanted) {
      lowest = popularity_.score(owner);
      victim = slot;
    }
  }
  return victim;
}

void ExpertCache::assign(Pool& pool, size_t slot, size_t expert) {
  if (pool.owners[slot] != kNone) entries_[pool.owners[slot]].slot = kNone;
  pool.owners[slot] = expert;
  if (expert != kNone) entries_[expert].slot = slot;
}

void ExpertCache::read_into(size_t slot, size_t expert) {
  const Expert& stored = experts_[expert];
  Pool& pool = pools_[stored.pool];
  assign(pool, slot, expert);
  for (size_t part = 0; part < kParts; ++part) {
    Ticket& ticket = entries_[expert].tickets[part];
    ticket.reset();
    reads_.submit(stored.parts[part], pool.address(slot) + place_in_slot(stored, part), ticket);
  }
}

}  // namespace ouzel
