// The parts of running routed experts that the CPU and a GPU share.
#pragma once

#include "runtime/ops/panels.h"

namespace ouzel {

// A step's picks, by expert and then by row.
struct SortedPicks {
  size_t row_of(size_t pick) const { return order[pick] / top; }

  const uint32_t* order;  // indices into [rows, top]
  size_t top;
  std::vector<size_t> counts;   // for each expert
  Panels gate_input, up_input;  // each row as a panel of its own
};

// Adds some of a projection's biases, if it has any, to `rows` rows of its results.
void add_biases(const Experts& op, Part part, const Planes& planes, RowRange columns, size_t rows,
                float* out, size_t stride);

// Adds the results of some picks, times their weights, to the op's result, in order.
void add_weighted(const Experts& op, const Step& step, const SortedPicks& picks, RowRange which,
                  const float* results, size_t stride);

}  // namespace ouzel
