// The parts of latent attention that the CPU and a GPU share.
#pragma once

#include "runtime/ops/panels.h"

namespace ouzel {

// A row's entries are split into partitions (split-KV) by their number alone, so that the number of
// threads cannot change a bit.
constexpr size_t kMostPartitions = 8;

// The cached entries of one op that a row can attend to.
class Visible {
 public:
  Visible(const CacheLatent& op, const Step& step, size_t row);

  size_t count() const { return count_; }

  // Keeps only the selected blocks, and the `tail` latest entries. Whole blocks precede those.
  void keep(BlockSelection selection, size_t tail);

  // An entry's number before any were dropped.
  size_t id(size_t index) const {
    if (index >= selected_) return index + dropped_;
    return ids_[index / block_size_] * block_size_ + index % block_size_;
  }
  size_t position(size_t index) const { return (first_ + id(index) + 1) * op_.stride - 1; }
  void read(size_t index, float* to) const;  // with zeros, up to a multiple of kEntryUnit

 private:
  const CacheLatent& op_;
  const Step& step_;
  size_t row_, first_, count_;
  const int32_t* ids_ = nullptr;
  size_t block_size_ = 1;
  size_t selected_ = 0, dropped_ = 0;  // entries
};

// All the entries that a row attends to, numbered through its sources.
struct LatentRow {
  LatentRow(const AttendLatent& op, const Step& step, size_t row);

  RowRange partition(size_t index) const {
    return {index * length, std::min(length, count - index * length)};
  }

  std::vector<Visible> visible;
  size_t count = 0, length, partitions;
};

// One head's online softmax over one partition.
struct HeadPartial {
  float largest, total;
  const float* sums;
};

// Writes one head's result.
void merge_head(const AttendLatent& op, const Step& step, size_t row, size_t head,
                std::span<const HeadPartial> parts);

// Computes a whole row on all threads.
void attend_row(const AttendLatent& op, const Step& step, size_t row);

}  // namespace ouzel
