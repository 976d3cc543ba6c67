#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>
namespace ouzel {
class Popularity {
 public:
  explicit Popularity(const std::vector<size_t>& experts_by_layer) : firsts_{0} {
    for (size_t count : experts_by_layer) firsts_.push_back(firsts_.back() + count);
    scores_.resize(firsts_.back());
  }
  void begin_step(size_t rows) {
    const float tokens = std::min(float(rows), kHalfLifeTokens);
    now_ *= std::exp2(tokens / kHalfLifeTokens);  // new uses grow, in place of old ones shrinking
    if (now_ > 0x1p32f) {
      for (float& score : scores_) score /= now_;
      now_ = 1;
    }
    row_weight_ = now_ * tokens / float(rows);
  }
  void observe(size_t layer, const float*, const int32_t* picks, size_t rows, size_t top) {
    for (size_t i = 0; i < rows * top; ++i) scores_[firsts_[layer] + picks[i]] += row_weight_;
  }
  float score(size_t expert) const { return scores_[expert]; }

 private:
  static constexpr float kHalfLifeTokens = 32;
  std::vector<size_t> firsts_;
  std::vector<float> scores_;
  float now_ = 1, row_weight_ = 1;
};
}  // namespace ouzel
