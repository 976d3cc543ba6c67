// Sampling a token from logits, in a few vector passes and without sorting.
#pragma once

#include <optional>
#include <span>

#include "kernels/kernels.h"

namespace ouzel {

// The filters apply in this order, after the temperature. Tokens that tie stay or go together.
struct Filters {
  float temperature;  // 0 takes the likeliest token
  size_t top_k;       // 0 is off
  float top_p;        // 1 is off
  float min_p;        // 0 is off

  float scale() const;  // of the logits
};

// A row's odds (unnormalized probabilities), wherever they lie. The largest is 1.
class Odds {
 public:
  static constexpr size_t kBlock = 512;

  virtual size_t size() const = 0;
  // Sums the odds that reach `floor`, block by block. If it `rises`, an empty block stays so.
  virtual void weigh(float floor, bool rises, std::span<Mass> blocks) = 0;
  virtual std::span<const float> block(size_t index) = 0;
  // The odds of the kth likeliest token.
  virtual float top_k_floor(size_t k) = 0;

 protected:
  ~Odds() = default;
};

// The value that `rank` others come before, from the largest down. It reorders them.
float ranked(std::span<float> values, size_t rank);
float top_k_floor(const Kernels& kernels, std::span<const float> odds, size_t k);

// Samples a token, as a pure function of the arguments. It overwrites the logits, and returns
// nothing if one is NaN.
std::optional<size_t> draw(const Kernels& kernels, std::span<float> logits, const Filters& filters,
                           uint64_t seed, uint64_t position);
std::optional<size_t> draw(Odds& odds, const Filters& filters, uint64_t seed, uint64_t position);

}  // namespace ouzel
