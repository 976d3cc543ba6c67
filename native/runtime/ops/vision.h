// The ops of a vision tower, whose step is the patches of one image. graph/vision.py describes
// each. Also what a language model's ops need to know about the images among their rows.
#pragma once

#include <array>

#include "runtime/step.h"

namespace ouzel {

struct ImageRows {
  Value out;
  void run(const Step& step) const;  // rows outside an image are left as they are
};

struct AttendPatches {
  static constexpr Phase kPhase = kAttentionPhase;
  Value queries, keys, values, out;
  size_t head_size;
  float scale;

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct MergePatches {
  Value x, out;
  size_t side;
  void run(const Step& step) const;
};

struct ExactGelu {
  Value x, out;
  void run(const Step& step) const;
};

// A position's time, row and column, for multimodal RoPE. Text has the same number for all three,
// and goes on after an image from the largest that the image has used.
std::array<size_t, 3> coordinates(std::span<const SpanImage> images, size_t position);

// How many later positions a row sees in a sliding window: the rest of a bidirectional image.
size_t positions_ahead(const Step& step, size_t row);

}  // namespace ouzel
