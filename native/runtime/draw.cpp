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

// The tokens whose odds (unnormalized probabilities) reach a floor. They are summed in blocks, so
// that a draw scans only one block.
class Candidates {
 public:
  Candidates(const Kernels& kernels, std::span<const float> odds)
      : kernels_(kernels), odds_(odds), blocks_(ceil_div(odds.size(), kBlock)) {}

  double total() const { return total_; }
  size_t count() const { return count_; }

  void set_floor(float floor) {
    const bool rises = floor >= floor_;  // then a block that is empty stays so
    floor_ = floor;
    total_ = count_ = 0;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (rises && blocks_[i].count == 0) continue;
      blocks_[i] = kernels_.mass(block(i).data(), floor, block(i).size());
      total_ += blocks_[i].sum;
      count_ += blocks_[i].count;
    }
  }

  // The token at `share` of the cumulative odds, in [0, 1). Rounding can only move the choice to
  // the last candidate.
  size_t choose(double share) const {
    double rest = share * total_;
    size_t index = 0, token = 0;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (blocks_[i].count == 0) continue;
      index = i;
      if (rest < blocks_[i].sum) break;
      rest -= blocks_[i].sum;
    }
    for (size_t i = 0; i < block(index).size() && rest >= 0; ++i) {
      if (block(index)[i] < floor_) continue;
      token = index * kBlock + i;
      rest -= odds_[token];
    }
    return token;
  }

 private:
  static constexpr size_t kBlock = 512;

  std::span<const float> block(size_t i) const {
    return odds_.subspan(i * kBlock, std::min(kBlock, odds_.size() - i * kBlock));
  }

  const Kernels& kernels_;
  std::span<const float> odds_;
  std::vector<Mass> blocks_;
  float floor_ = std::numeric_limits<float>::infinity();
  double total_ = 0;
  size_t count_ = 0;
};

float ranked(std::span<float> values, size_t rank) {  // rank 0 is the largest
  std::ranges::nth_element(values, values.begin() + rank, std::greater());
  return values[rank];
}

// The odds of the kth likeliest token. A sample of the odds gives bounds for them, so that only the
// few in between need ordering.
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

}  // namespace

std::optional<size_t> draw(const Kernels& kernels, std::span<float> logits, const Filters& filters,
                           uint64_t seed, uint64_t position) {
  // At this scale the largest logit has odds of 1, and any other 0. The temperature may be -0.
  constexpr float kGreedyScale = 1e30f;
  const float scale = std::min(1 / std::abs(filters.temperature), kGreedyScale);
  kernels.odds(logits.data(), scale, logits.size(), logits.data());
  const std::span<const float> odds = logits;

  Candidates candidates(kernels, odds);
  candidates.set_floor(kSmallest);
  if (!(candidates.total() > 0)) return std::nullopt;
  if (filters.temperature == 0) return candidates.choose(0);

  float floor = kSmallest;
  if (filters.top_k > 0 && filters.top_k < candidates.count()) {
    floor = top_k_floor(kernels, odds, filters.top_k);
    candidates.set_floor(floor);
  }
  const double nucleus = filters.top_p * candidates.total();
  if (filters.min_p > floor) candidates.set_floor(filters.min_p);

  // Top-p by rejection. A token is in the nucleus if the likelier ones sum to less than top_p. If
  // the drawn one is not, then neither is any less likely one: draw again among the likelier ones.
  for (uint64_t random = mix(mix(seed) ^ position);; random = mix(random)) {
    const size_t token = candidates.choose(double(random >> 11) * 0x1p-53);
    if (filters.top_p >= 1) return token;
    candidates.set_floor(std::nextafter(odds[token], 2.f));
    if (candidates.count() == 0 || candidates.total() < nucleus) return token;
  }
}

}  // namespace ouzel
