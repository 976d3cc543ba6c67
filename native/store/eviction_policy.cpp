#include "store/eviction_policy.h"

#include <algorithm>

#include "kernels/elementary.h"

namespace ouzel {
namespace {

// Tuned with benchmarks/replay. Weights are relative to that of the similar rows' votes.
constexpr float kSimilaritySpan = 0.25f;  // the share of the layers that it is averaged over
constexpr float kLaterRowShare = 0.4f;    // of a row's vote, which passes on to the row after it
constexpr float kNewestWeight = 0.04f;
constexpr float kRecentWeight = 0.15f, kRecentRows = 12;
constexpr float kFrequencyWeight = 0.2f, kFrequencyRows = 500;
// A step counts for no more rows than this: a prompt says less about the answer's experts than the
// answer's own tokens do.
constexpr float kStepRows = 8;

constexpr float kLeastFrequency = 1e-9f;  // keeps clear of subnormal numbers, which are slow

// The 32nd power, so that only the most similar rows count.
float sharpen(float x) {
  for (int i = 0; i < 5; ++i) x *= x;
  return x;
}

}  // namespace

EvictionPolicy::EvictionPolicy(const std::vector<size_t>& experts_by_layer)
    : similarity_rate_(
          1 - float(elementary::exp(-1 / (kSimilaritySpan * float(experts_by_layer.size()))))),
      inverse_waits_(experts_by_layer.size(), 1) {
  for (size_t experts : experts_by_layer) {
    const size_t first = layer_of_.size();
    layer_of_.insert(layer_of_.end(), experts, uint32_t(layers_.size()));
    layers_.push_back({first, experts});
    scratch_.resize(std::max(scratch_.size(), experts + 1));
  }
  frequencies_.resize(layer_of_.size());
  chances_.resize(layer_of_.size());
  similarities_.fill(1);
}

void EvictionPolicy::begin_step(size_t rows) {
  now_ += rows;
  step_rows_ = rows;
}

void EvictionPolicy::observe(size_t layer, const int32_t* picks, size_t rows, size_t top) {
  const size_t layers = layers_.size();
  for (size_t i = 0; i < layers; ++i) {
    inverse_waits_[i] = 1 / float(i > layer ? i - layer : i + layers - layer);
  }
  record_picks(layers_[layer], picks, rows, top);
  if (rows == 0) return;
  update_frequencies(layers_[layer], picks, rows);
  update_similarities(layers_[layer]);
  update_chances(layers_[layer]);
}

void EvictionPolicy::record_picks(Layer& layer, const int32_t* picks, size_t rows, size_t top) {
  const auto none = uint16_t(layer.experts);
  if (layer.top != top) {
    layer.top = top;
    layer.history.assign(kHistoryRows * top, none);
  }
  for (size_t age = 0; age < std::min(std::max(rows, step_rows_), kHistoryRows); ++age) {
    uint16_t* row = layer.history.data() + place(layer, age);
    if (age < rows) {
      std::copy_n(picks + (rows - 1 - age) * top, top, row);
    } else {
      std::fill_n(row, top, none);
    }
  }
}

// Each expert's frequency is a plain mean at first, and a moving one from kFrequencyRows on.
void EvictionPolicy::update_frequencies(Layer& layer, const int32_t* picks, size_t rows) {
  const float counted = std::min(float(rows), kStepRows);
  layer.counted_rows = std::min(layer.counted_rows + counted, kFrequencyRows);
  const float rate = counted / layer.counted_rows, use = rate / float(rows);
  float* frequencies = frequencies_.data() + layer.first_expert;
  for (size_t id = 0; id < layer.experts; ++id) {
    frequencies[id] = frequencies[id] * (1 - rate) + kLeastFrequency;
  }
  for (size_t i = 0; i < rows * layer.top; ++i) frequencies[picks[i]] += use;
}

// A row's similarity to the newest is 1 plus their share of picks in common, averaged over recent
// layers. That reaches into the step before, so in early layers it also tells how similar the two
// rows' predecessors were.
void EvictionPolicy::update_similarities(const Layer& layer) {
  std::fill_n(scratch_.begin(), layer.experts + 1, 0.f);
  const uint16_t* newest = layer.history.data() + place(layer, 0);
  for (size_t i = 0; i < layer.top; ++i) scratch_[newest[i]] = 1 / float(layer.top);

  for (size_t age = 1; age < kHistoryRows; ++age) {
    const uint16_t* row = layer.history.data() + place(layer, age);
    float common = 1;
    for (size_t i = 0; i < layer.top; ++i) common += scratch_[row[i]];
    similarities_[age] += similarity_rate_ * (common - similarities_[age]);
  }
}

// The weight of each past row's picks in predicting the next row's.
EvictionPolicy::ByAge EvictionPolicy::votes() const {
  ByAge votes{};
  float total = 0;
  for (size_t age = kHistoryRows - 1; age > 0; --age) {
    total += votes[age - 1] = sharpen(similarities_[age]) + kLaterRowShare * votes[age];
  }
  float recent = kRecentWeight / kRecentRows;
  for (float& vote : votes) {
    vote = vote / total + recent;
    recent *= 1 - 1 / kRecentRows;
  }
  votes[0] += kNewestWeight;
  return votes;
}

void EvictionPolicy::update_chances(const Layer& layer) {
  const float* frequencies = frequencies_.data() + layer.first_expert;
  for (size_t id = 0; id < layer.experts; ++id) scratch_[id] = kFrequencyWeight * frequencies[id];
  const ByAge weights = votes();
  for (size_t age = 0; age < kHistoryRows; ++age) {
    const uint16_t* row = layer.history.data() + place(layer, age);
    for (size_t i = 0; i < layer.top; ++i) scratch_[row[i]] += weights[age];
  }
  std::copy_n(scratch_.begin(), layer.experts, chances_.begin() + layer.first_expert);
}

}  // namespace ouzel
