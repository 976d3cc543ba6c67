// A step on the GPU: its activations, and the tables that describe its rows.
#pragma once

#include <deque>

#include "gpu/pages.h"
#include "gpu/program.h"
#include "gpu/step.cuh"
#include "runtime/step.h"

namespace ouzel::gpu {

// Bytes of GPU memory for a step's activations, scratch and logits.
size_t activation_bytes(const Program& program, size_t rows, size_t output_rows);

// One step's tables and counts. Its addresses depend only on the numbers of rows, output rows and
// sequences, so CUDA graphs can be replayed.
struct Frame {
  Frame(const std::vector<Span>& spans, const std::deque<Pages>& page_pools);

  void place(const Program& program, Address activations, DeviceRegion& tables, Stream& stream);
  bool has_few_rows() const { return rows.size() <= kFewRows; }
  bool has(Mode mode) const { return (modes & mode) == mode; }

  const std::vector<Span>& spans;
  std::vector<Row> rows;
  std::vector<int> output_rows;
  std::vector<Sequence> sequences;
  std::vector<Address> pages;
  Counts counts = {};
  Modes modes = kAlways;
  Step step = {};
};

}  // namespace ouzel::gpu
