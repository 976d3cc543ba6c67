#include "store/expert_cache.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

namespace ouzel {
namespace {

// How many misses are read before any has run: enough to keep the drive busy. More would let a
// prompt's misses flush the experts that are worth keeping.
constexpr size_t kMissesAhead = 16;
// For the same reason, a step of more than a few rows prefetches into a quarter of a pool at most.
constexpr size_t kFewRows = 4, kSlotsPerPrefetch = 4;

}  // namespace

ExpertCache::ExpertCache(ReadPool& reads, std::vector<Expert> experts,
                         const std::vector<size_t>& experts_by_layer,
                         const std::vector<size_t>& owners)
    : reads_(reads),
      experts_(std::move(experts)),
      first_ids_(experts_.size(), kNone),
      entries_(experts_.size()),
      uses_(experts_.size()),
      policy_(experts_by_layer) {
  for (size_t layer = 0, total = 0; layer < experts_by_layer.size(); ++layer) {
    const size_t count = experts_by_layer[layer], owner = owners.empty() ? layer : owners[layer];
    const size_t first =
        owner < layer ? first_experts_[owner] : std::exchange(total, total + count);
    first_experts_.push_back(first);
    end_experts_.push_back(first + count);
    for (size_t expert = first; expert < first + count; ++expert) {
      next_ids_.push_back(std::exchange(first_ids_.at(expert), next_ids_.size()));
    }
  }
  for (size_t pool = 0;; ++pool) {
    size_t members = 0, slot_bytes = 0;
    for (const Expert& expert : experts_) {
      if (expert.pool != pool) continue;
      ++members;
      slot_bytes = std::max(slot_bytes, expert.place_in_slot(kParts));
    }
    if (members == 0) return;
    pools_.emplace_back(slot_bytes, members);
  }
}

void ExpertCache::resize(const std::vector<size_t>& slots_by_pool) {
  for (size_t i = 0; i < pools_.size(); ++i) {
    SlotPool& pool = pools_[i];
    const size_t slots = slots_by_pool.at(i);
    if (is_filling_ && slots < pool.owners.size()) {
      is_filling_ = false;
      reads_.abandon();
      recover();
    }
    shrink(pool, slots);
    pool.region.resize(slots * pool.slot_bytes);
    pool.owners.resize(slots, kNone);
  }
  if (stays_full_ && !is_filling_ && holds_all()) fill_in_background();
}

void ExpertCache::shrink(SlotPool& pool, size_t slots) {
  for (size_t slot = slots; slot < pool.owners.size(); ++slot) {
    const size_t expert = pool.owners[slot];
    if (expert == kNone) continue;
    const std::optional<size_t> victim = find_victim(pool, slots);
    const size_t rival = victim ? pool.owners[*victim] : expert;
    if (rival == kNone || worth(rival) < worth(expert)) {
      std::memcpy(pool.address(*victim), pool.address(slot), pool.slot_bytes);
      std::swap(pool.owners[*victim], pool.owners[slot]);
      entries_[expert].slot = *victim;
    }
    assign(pool, slot, kNone);
  }
}

void ExpertCache::assign_spare_slots() {
  std::vector<std::vector<size_t>> spares(pools_.size());  // taken from the end: empty slots first
  for (size_t i = 0; i < pools_.size(); ++i) {
    const std::vector<size_t>& owners = pools_[i].owners;
    for (size_t slot = owners.size(); slot-- > 0;) {
      if (is_spare(owners[slot])) spares[i].push_back(slot);
    }
    std::ranges::stable_partition(spares[i], [&](size_t slot) { return owners[slot] != kNone; });
  }
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    if (uses_[expert].is_on_gpu) continue;
    if (auto& slots = spares[experts_[expert].pool]; !has_slot(expert) && !slots.empty()) {
      assign(pools_[experts_[expert].pool], slots.back(), expert);
      slots.pop_back();
    }
  }
}

void ExpertCache::fill_in_background() {
  if (!holds_all()) throw std::invalid_argument("filling needs a slot for every expert");
  assign_spare_slots();
  is_filling_ = stays_full_ = true;
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    read_missing(expert, &ReadPool::submit_in_background);
  }
}

void ExpertCache::fill(Watch& watch) {
  assign_spare_slots();
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    if (has_slot(expert) && !uses_[expert].is_on_gpu) read_missing(expert);
  }
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    watch.set_progress(double(expert) / experts_.size());
    if (entries_[expert].slot != kNone) reads_.wait([&] { return is_whole(expert); }, watch);
  }
}

void ExpertCache::recover() {
  wanted_.clear();
  upcoming_.clear();
  predicted_.clear();
  fetched_predictions_ = 0;
  for (size_t expert = 0; expert < experts_.size(); ++expert) {
    Entry& entry = entries_[expert];
    if (entry.slot != kNone && !is_whole(expert)) {
      assign(pools_[experts_[expert].pool], entry.slot, kNone);
    }
    entry.is_wanted = entry.is_predicted = false;
  }
  if (is_filling_) fill_in_background();
}

void ExpertCache::want(size_t layer, const int32_t* picks, size_t rows, size_t top) {
  policy_.observe(layer, picks, rows, top);
  const size_t first = first_experts_[layer];
  for (int32_t id : std::span(picks, rows * top)) entries_[first + id].is_wanted = true;
  for (size_t expert = first; expert < end_experts_[layer]; ++expert) {
    Entry& entry = entries_[expert];
    if (!entry.is_wanted) continue;
    if (!entry.is_predicted) entry.was_missed = !uses_[expert].is_on_gpu && !is_whole(expert);
    entry.came_early = entry.was_missed && is_whole(expert);
    if (!uses_[expert].is_on_gpu) wanted_.push_back(expert);
    ++counts_.lookups;
    counts_.hits += !entry.was_missed;
    ++(entry.was_missed ? uses_[expert].misses : uses_[expert].hits);
  }
  end_predictions(layer);
  for (int32_t id : std::span(picks, rows * top)) {
    if (uses_[first + id].is_on_gpu) entries_[first + id].is_wanted = false;
  }
  fetch();
}

void ExpertCache::fetch() {
  size_t misses = 0;
  for (size_t expert : wanted_) {
    if (!find_slot(expert)) return;
    read_missing(expert);
    const Entry& entry = entries_[expert];
    if (entry.was_missed && !entry.came_early && ++misses == kMissesAhead) return;
  }
  fetch_predicted();
}

void ExpertCache::fetch_first(Watch& watch) {
  const size_t first = wanted_.front();
  if (entries_[first].slot == kNone) reads_.drain(watch);  // so prefetched experts can go
  if (!find_slot(first)) {
    const auto last = std::find_if(wanted_.rbegin(), wanted_.rend(),
                                   [&](size_t expert) { return entries_[expert].slot != kNone; });
    if (last == wanted_.rend()) throw std::logic_error("an expert pool has no slot");
    assign(pools_[experts_[first].pool], entries_[*last].slot, first);
  }
  read_missing(first);
}

bool ExpertCache::has(size_t expert, Part part) const {
  const Ticket& ticket = entries_[expert].tickets[part];
  return ticket.is_issued() && ticket.is_done();
}

Planes ExpertCache::data(size_t expert, Part part) const {
  return locate(experts_[expert].parts[part], place(expert, part));
}

Slab ExpertCache::slab_of(size_t expert) const {
  const SlotPool& pool = pools_[experts_[expert].pool];
  const size_t slots = ceil_div(kSlabBytes, pool.slot_bytes);
  const size_t first = entries_[expert].slot / slots * slots;
  return {pool.address(first), std::min(slots, pool.owners.size() - first) * pool.slot_bytes};
}

void ExpertCache::release(size_t expert) {
  entries_[expert].is_wanted = false;
  std::erase(wanted_, expert);
}

bool ExpertCache::can_prefetch(size_t layer) const {
  const SlotPool& pool = pools_[experts_[first_experts_[layer]].pool];
  return pool.held < pool.experts;
}

void ExpertCache::prefetch(size_t layer, std::span<const int32_t> ids, size_t rows) {
  const SlotPool& pool = pools_[experts_[first_experts_[layer]].pool];
  size_t allowed = rows <= kFewRows ? ids.size() : pool.owners.size() / kSlotsPerPrefetch;
  for (int32_t id : ids) {
    const size_t expert = first_experts_[layer] + id;
    if (uses_[expert].is_on_gpu || (!has_slot(expert) && allowed == 0)) continue;
    allowed -= !has_slot(expert);
    upcoming_.push_back({layer, expert});
  }
  fetch();
}

void ExpertCache::fetch_predicted() {
  for (const auto [layer, expert, _] : upcoming_) {
    if (std::exchange(entries_[expert].is_predicted, true)) continue;
    entries_[expert].was_missed = !is_whole(expert);
    const auto place = std::ranges::upper_bound(predicted_, layer, {}, &Prediction::layer);
    fetched_predictions_ = std::min<size_t>(fetched_predictions_, place - predicted_.begin());
    predicted_.insert(place, {layer, expert, issued_bytes(expert)});
  }
  upcoming_.clear();
  for (; fetched_predictions_ < predicted_.size(); ++fetched_predictions_) {
    const size_t expert = predicted_[fetched_predictions_].expert;
    if (uses_[expert].is_on_gpu) continue;
    if (!find_slot(expert)) return;
    read_missing(expert, &ReadPool::submit_when_idle);
  }
}

void ExpertCache::demand(size_t expert) {
  entries_[expert].is_wanted = entries_[expert].was_missed = true;
  entries_[expert].came_early = false;
  wanted_.push_back(expert);
}

void ExpertCache::set_on_gpu(size_t expert, bool is_on_gpu) {
  std::vector<size_t>& doubled = pools_[experts_[expert].pool].doubled;
  if (is_on_gpu) {
    doubled.push_back(expert);
  } else {
    std::erase(doubled, expert);
  }
  uses_[expert].is_on_gpu = is_on_gpu;
}

const uint8_t* ExpertCache::lend(size_t expert) {
  ++entries_[expert].loans;
  return place(expert, 0);
}

uint8_t* ExpertCache::adopt(size_t expert, bool evicts) {
  SlotPool& pool = pools_[experts_[expert].pool];
  const std::optional<size_t> victim = find_victim(pool, pool.owners.size());
  if (!victim) return nullptr;
  const size_t rival = pool.owners[*victim];
  if (!is_spare(rival) && !(evicts && score(rival) < score(expert))) return nullptr;
  assign(pool, *victim, expert);
  for (Ticket& ticket : entries_[expert].tickets) ticket.finish();
  ++entries_[expert].loans;
  return place(expert, 0);
}

// Those of later layers stay, unless a new step has begun. Their waiting reads start again later.
void ExpertCache::end_predictions(size_t layer) {
  const size_t last_ended = std::exchange(last_layer_, layer) < layer ? layer : kNone;
  std::erase_if(upcoming_, [&](const Prediction& one) { return one.layer <= last_ended; });
  fetched_predictions_ = 0;
  if (predicted_.empty()) return;
  reads_.withdraw();
  const auto end = std::ranges::upper_bound(predicted_, last_ended, {}, &Prediction::layer);
  for (const auto [_, expert, earlier_bytes] : std::span(predicted_.begin(), end)) {
    Entry& entry = entries_[expert];
    entry.is_predicted = false;
    if (entry.is_wanted || entry.slot == kNone) continue;
    const size_t bytes = issued_bytes(expert);
    counts_.unused_bytes += bytes - earlier_bytes;
    if (bytes == 0) assign(pools_[experts_[expert].pool], entry.slot, kNone);
  }
  predicted_.erase(predicted_.begin(), end);
}

bool ExpertCache::find_slot(size_t expert) {
  if (entries_[expert].slot != kNone) return true;
  SlotPool& pool = pools_[experts_[expert].pool];
  const std::optional<size_t> victim = find_victim(pool, pool.owners.size());
  if (victim) assign(pool, *victim, expert);
  return victim.has_value();
}

// A slot to reuse among the first `slots`: an empty one, or that of the expert which is likeliest
// to stay on the GPU, or else that of the evictable expert with the lowest score.
std::optional<size_t> ExpertCache::find_victim(const SlotPool& pool, size_t slots) const {
  const std::span owners(pool.owners.data(), slots);
  if (pool.held < pool.owners.size()) {
    const auto empty = std::ranges::find(owners, kNone);
    if (empty != owners.end()) return empty - owners.begin();
  }
  std::optional<size_t> victim;
  float lowest = std::numeric_limits<float>::infinity();
  const auto consider = [&](size_t expert, float value) {
    if (value >= lowest || entries_[expert].slot >= slots || !is_evictable(expert)) return;
    lowest = value, victim = entries_[expert].slot;
  };
  for (size_t expert : pool.doubled) consider(expert, -score(expert));
  if (victim) return victim;
  for (size_t expert : owners) consider(expert, score(expert));
  return victim;
}

void ExpertCache::assign(SlotPool& pool, size_t slot, size_t expert) {
  if (const size_t owner = std::exchange(pool.owners[slot], expert); owner != kNone) {
    entries_[owner].slot = kNone;
    entries_[owner].is_interleaved = false;
    uses_[owner].has_slot = false;
    if (uses_[owner].is_on_gpu) std::erase(pool.doubled, owner);
    for (Ticket& ticket : entries_[owner].tickets) ticket.reset();
    --pool.held;
  }
  if (expert != kNone) {
    entries_[expert].slot = slot;
    uses_[expert].has_slot = true;
    ++pool.held;
  }
}

void ExpertCache::read_missing(size_t expert, decltype(&ReadPool::submit) submit) {
  for (size_t part = 0; part < kParts; ++part) {
    Ticket& ticket = entries_[expert].tickets[part];
    if (ticket.is_issued()) continue;
    const Extents& extents = experts_[expert].parts[part];  // an absent part is done at once
    (reads_.*(extents.empty() ? &ReadPool::submit : submit))(extents, place(expert, part), ticket);
  }
}

uint8_t* ExpertCache::place(size_t expert, size_t part) const {
  const Expert& stored = experts_[expert];
  return pools_[stored.pool].address(entries_[expert].slot) + stored.place_in_slot(part);
}

size_t ExpertCache::issued_bytes(size_t expert) const {
  size_t total = 0;
  for (size_t part = 0; part < kParts && entries_[expert].tickets[part].is_issued(); ++part) {
    for (const Extent& extent : experts_[expert].parts[part]) total += extent.read_bytes();
  }
  return total;
}

bool ExpertCache::is_whole(size_t expert) const {
  return has(expert, kGate) && has(expert, kUp) && has(expert, kDown);
}

bool ExpertCache::holds_all() const {
  return std::ranges::all_of(pools_, [](auto& pool) { return pool.owners.size() >= pool.experts; });
}

bool ExpertCache::is_evictable(size_t expert) const {
  const Entry& entry = entries_[expert];
  return !entry.is_wanted && !entry.is_predicted && entry.loans == 0 &&
         std::ranges::all_of(entry.tickets, &Ticket::is_done);
}

}  // namespace ouzel
