#include "runtime/draw.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>

namespace ouzel {
namespace {

constexpr float kSmallest = std::numeric_limits<float>::min();

// The finalizer of SplitMix64.
uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

class OddsInRam final : public Odds {
 public:
  OddsInRam(const Kernels& kernels, std::span<const float> odds) : kernels_(kernels), odds_(odds) {}

  size_t size() const override { return odds_.size(); }

  void weigh(float floor, bool rises, std::span<Mass> blocks) override {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (rises && blocks[i].count == 0) continue;
      blocks[i] = kernels_.mass(block(i).data(), floor, block(i).size());
    }
  }

  std::span<const float> block(size_t i) override {
    return odds_.subspan(i * kBlock, std::min(kBlock, odds_.size() - i * kBlock));
  }

  float top_k_floor(size_t k) override { return ouzel::top_k_floor(kernels_, odds_, k); }

 private:
  const Kernels& kernels_;
  std::span<const float> odds_;
};

// The tokens whose odds reach a floor. They are summed in blocks, so that a draw scans only one.
class Candidates {
 public:
  struct Choice {
    size_t token;
    float odds;
  };

  explicit Candidates(Odds& odds) : odds_(odds), blocks_(ceil_div(odds.size(), Odds::kBlock)) {}

  double total() const { return total_; }
  size_t count() const { return count_; }

  void set_floor(float floor) {
    odds_.weigh(floor, floor >= floor_, blocks_);
    floor_ = floor;
    total_ = count_ = 0;
    for (const Mass& block : blocks_) total_ += block.sum, count_ += block.count;
  }

  // The token at `share` of the cumulative odds, in [0, 1). Rounding can only move the choice to
  // the last candidate.
  Choice choose(double share) const {
    double rest = share * total_;
    size_t index = 0;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (blocks_[i].count == 0) continue;
      index = i;
      if (rest < blocks_[i].sum) break;
      rest -= blocks_[i].sum;
    }
    const std::span<const float> block = odds_.block(index);
    Choice choice = {0, block[0]};
    for (size_t i = 0; i < block.size() && rest >= 0; ++i) {
      if (block[i] < floor_) continue;
      choice = {index * Odds::kBlock + i, block[i]};
      rest -= block[i];
    }
    return choice;
  }

 private:
  Odds& odds_;
  std::vector<Mass> blocks_;
  float floor_ = std::numeric_limits<float>::infinity();
  double total_ = 0;
  size_t count_ = 0;
};

}  // namespace

float Filters::scale() const {
  // At this scale the largest logit has odds of 1, and any other 0. The temperature may be -0.
  constexpr float kGreedyScale = 1e30f;
  return std::min(1 / std::abs(temperature), kGreedyScale);
}

float ranked(std::span<float> values, size_t rank) {
  std::ranges::nth_element(values, values.begin() + rank, std::greater());
  return values[rank];
}

// A sample of the odds gives bounds for the floor, so that only the few in between need ordering.
float top_k_floor(const Kernels& kernels, std::span<const float> odds, size_t k) {
  constexpr size_t kStride = 61;
  std::vector<float> sample;
  for (size_t i = 0; i < odds.size(); i += kStride) sample.push_back(odds[i]);
  const size_t guess = k / kStride;
  const auto band = std::make_unique_for_overwrite<float[]>(odds.size());

  for (size_t margin = 4 + 3 * size_t(std::sqrt(guess));; margin *= 8) {
    const float low = guess + margin < sample.size() ? ranked(sample, guess + margin) : 0;
    const float high = guess >= margin ? ranked(sample, guess - margin) : 2;
    // Positive floats sort as their bits do, so one comparison tests both ends.
    const uint32_t start = std::bit_cast<uint32_t>(low),
                   width = std::bit_cast<uint32_t>(high) - start;
    size_t size = 0;
    for (float value : odds) {
      band[size] = value;
      size += std::bit_cast<uint32_t>(value) - start < width;
    }
    const size_t above = kernels.mass(odds.data(), high, odds.size()).count;
    if (above < k && k <= above + size) return ranked({band.get(), size}, k - above - 1);
  }
}

std::optional<size_t> draw(const Kernels& kernels, std::span<float> logits, const Filters& filters,
                           uint64_t seed, uint64_t position) {
  kernels.odds(logits.data(), filters.scale(), logits.size(), logits.data());
  OddsInRam odds(kernels, logits);
  return draw(odds, filters, seed, position);
}

std::optional<size_t> draw(Odds& odds, const Filters& filters, uint64_t seed, uint64_t position) {
  Candidates candidates(odds);
  candidates.set_floor(kSmallest);
  if (!(candidates.total() > 0)) return std::nullopt;
  if (filters.temperature == 0) return candidates.choose(0).token;

  float floor = kSmallest;
  if (filters.top_k > 0 && filters.top_k < candidates.count()) {
    floor = odds.top_k_floor(filters.top_k);
    candidates.set_floor(floor);
  }
  const double nucleus = filters.top_p * candidates.total();
  if (filters.min_p > floor) candidates.set_floor(filters.min_p);

  // Top-p by rejection. A token is in the nucleus if the likelier ones sum to less than top_p. If
  // the drawn one is not, then neither is any less likely one: draw again among the likelier ones.
  for (uint64_t random = mix(mix(seed) ^ position);; random = mix(random)) {
    const auto [token, own] = candidates.choose(double(random >> 11) * 0x1p-53);
    if (filters.top_p >= 1) return token;
    candidates.set_floor(std::nextafter(own, 2.f));
    if (candidates.count() == 0 || candidates.total() < nucleus) return token;
  }
}

}  // namespace ouzel
