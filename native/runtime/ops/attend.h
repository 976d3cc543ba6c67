// One run of attention over the paged KV cache, which the CPU and a GPU may share.
#pragma once

#include "runtime/ops/panels.h"

namespace ouzel {

// The queries that share a key head are numbered row by row: each row has `group` of them.
class Attending {
 public:
  Attending(const Attend& op, const Step& step);

  size_t head_bytes() const;  // in a page
  // Whether a row has more whole blocks than it may attend to. Until then it sees every position.
  bool selects(size_t row) const;
  HeadPages pages(size_t row, size_t head) const;
  Query query(size_t head, size_t index) const;

  void append(size_t head, RowRange rows) const;
  // At most kMaxQueries queries of one span.
  void attend(size_t head, RowRange queries) const;

  const Attend& op;
  const Step& step;
  const size_t heads, group;
  const KvType& kv;

 private:
  DistanceProfiles profiles_;
  std::vector<std::vector<uint8_t*>> tables_;  // [span][page]
};

}  // namespace ouzel
