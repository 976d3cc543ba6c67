// The light ops that only a vision tower has. Its step is one image, with a row for each patch.
#pragma once

#include "columns.cuh"

// An output row gets a square of patches: their rows side by side, or else their sum.
struct MergePatches {
  Value x, out;
  int side;

  RUN {
    const int columns = row.step.sequences[0].images[0].columns, squares = columns / side;
    const int corner = (row.index() / squares * columns + row.index() % squares) * side;
    const auto patch = [&](int i, int column) {
      return Some::at(at(row.step, x, corner + i / side * columns + i % side), column);
    };
    row.fill(out, [&](int column) {
      if (out.width > x.width) return patch(column / x.width, column % x.width);
      Some sums = patch(0, column);
      for (int index = 1; index < side * side; ++index) {
        const Some more = patch(index, column);
        sums = Some::of([&](int i) { return sums[i] + more[i]; });
      }
      return sums;
    });
  }
};

struct ExactGelu {
  Value x, out;

  RUN {
    row.fill(out, [&](int column) {
      const Some in = Some::at(row[x], column);
      return Some::of([&](int i) { return in[i] / 2 * erfcf(in[i] * -0.70710678f); });
    });
  }
};
