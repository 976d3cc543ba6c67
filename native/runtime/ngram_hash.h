// The rows of a table that a token's n-grams pick. `NgramHash` in graph/attributes.py explains it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ouzel {

struct NgramHash {
  std::vector<uint64_t> multipliers;     // for a token, and for each that precedes it
  std::vector<uint64_t> starts, counts;  // of each head's rows
  int32_t boundary;
  bool restarts;
  std::vector<int32_t> token_map;  // empty if the tokens are hashed as they are

  size_t heads() const { return counts.size(); }
  size_t earlier_tokens() const { return multipliers.size() - 1; }

  // Calls take(head, row) for each head. Then it adds the token to `earlier`, the latest first.
  void pick_rows(int32_t token, int32_t* earlier, const auto& take) const {
    const size_t kept = earlier_tokens(), each = heads() / kept;  // heads for each length
    if (!token_map.empty()) token = token_map.at(token);
    uint64_t hash = uint64_t(token) * multipliers[0];
    for (size_t back = 0; back < kept; ++back) {
      hash ^= uint64_t(earlier[back]) * multipliers[back + 1];
      for (size_t head = back * each; head < (back + 1) * each; ++head) {
        take(head, starts[head] + hash % counts[head]);
      }
    }
    std::shift_right(earlier, earlier + kept, 1);
    std::fill_n(earlier, restarts && token == boundary ? kept : 1, token);
  }
};

}  // namespace ouzel
