// The eviction policy: how often each expert has been used, with older uses counting less.
//
// Recency alone would not do. Layers run in a cycle, so once a token's experts outnumber the slots,
// the least recently used expert is always the next one needed.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace ouzel {

class Popularity {
 public:
  explicit Popularity(size_t experts) : scores_(experts) {}

  // A long prompt counts for no more than a half-life: it says less about the answer's experts
  // than the answer's own tokens do.
  void begin_step(size_t rows) {
    const float tokens = std::min(float(rows), kHalfLifeTokens);
    now_ *= std::exp2(tokens / kHalfLifeTokens);  // new uses grow, in place of old ones shrinking
    if (now_ > 0x1p32f) {
      for (float& score : scores_) score /= now_;
      now_ = 1;
    }
    row_weight_ = now_ * tokens / float(rows);
  }

  void use(size_t expert, size_t rows) { scores_[expert] += row_weight_ * float(rows); }
  float score(size_t expert) const { return scores_[expert]; }

 private:
  static constexpr float kHalfLifeTokens = 32;
  std::vector<float> scores_;
  float now_ = 1, row_weight_ = 1;
};

}  // namespace ouzel
