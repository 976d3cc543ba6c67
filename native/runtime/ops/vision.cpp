#include "runtime/ops/vision.h"

#include <cmath>
#include <stdexcept>

namespace ouzel {
namespace {

// Of one head's keys and values for kPagePositions patches, in float32.
size_t page_bytes(size_t head_size) {
  return 2 * kPagePositions * round_up(head_size, kPagePositions) * sizeof(float);
}

}  // namespace

std::array<size_t, 3> coordinates(std::span<const SpanImage> images, size_t position) {
  size_t saved = 0;  // by the earlier images, each of which counts only as its longer side
  for (const SpanImage& image : images) {
    if (position < image.position) break;
    if (position < image.end()) {
      const size_t start = image.position - saved, index = position - image.position;
      return {start, start + index / image.columns, start + index % image.columns};
    }
    saved += image.rows * image.columns - std::max(image.rows, image.columns);
  }
  return {position - saved, position - saved, position - saved};
}

size_t positions_ahead(const Step& step, size_t row) {
  const auto [span, position, token] = step.rows[row];
  const auto images = step.sequences[span].images;
  const auto image = std::ranges::upper_bound(images, position, {}, &SpanImage::end);
  const bool is_inside = image != images.end() && image->position <= position;
  return is_inside && image->is_bidirectional ? image->end() - 1 - position : 0;
}

void ImageRows::run(const Step& step) const {
  size_t first_row = 0;
  for (const Step::Sequence& sequence : step.sequences) {
    for (const SpanImage& image : sequence.images) {
      const size_t first = std::max(image.position, sequence.position);
      const size_t end = std::min(image.end(), sequence.end);
      if (first >= end) continue;
      if (image.width != out.width) throw std::invalid_argument("an image lacks its rows' values");
      std::copy_n(image.values + (first - image.position) * out.width, (end - first) * out.width,
                  step.at(out, first_row + first - sequence.position));
    }
    first_row += sequence.end - sequence.position;
  }
}

size_t AttendPatches::scratch_bytes(size_t rows) const {
  return keys.width / head_size * ceil_div(rows, kPagePositions) * page_bytes(head_size);
}

// The keys and values go into pages in scratch, and every query stands at the last position. A
// head's pages lie together, so that they stay in the CPU's cache while its queries pass.
void AttendPatches::run(const Step& step) const {
  const KvType& kv = step.kernels.float32_kv;
  const size_t rows = step.rows.size(), heads = keys.width / head_size;
  std::vector<uint8_t*> table(ceil_div(rows, kPagePositions));
  Scratch scratch(step.scratch);
  for (uint8_t*& page : table) page = scratch.take<uint8_t>(page_bytes(head_size));
  const auto pages = [&](size_t head) {
    return HeadPages{table.data(), head * scratch.used_bytes(), head_size, SIZE_MAX};
  };

  step.for_each(table.size() * heads, [&](size_t turn) {
    const size_t head = turn % heads, first = turn / heads * kPagePositions;
    for (size_t row = first; row < std::min(rows, first + kPagePositions); ++row) {
      kv.append(pages(head), row, step.at(keys, row) + head * head_size,
                step.at(values, row) + head * head_size);
    }
  });
  const size_t runs = ceil_div(rows, kMaxQueries);
  step.for_each(heads * runs, [&](size_t turn) {
    const size_t head = turn / runs, first = turn % runs * kMaxQueries, column = head * head_size;
    const size_t count = std::min(kMaxQueries, rows - first);
    Query batch[kMaxQueries];
    for (size_t i = 0; i < count; ++i) {
      batch[i] = {step.at(queries, first + i) + column, step.at(out, first + i) + column, rows - 1};
    }
    kv.attend(pages(head), batch, count, scale);
  });
}

void MergePatches::run(const Step& step) const {
  const auto images = step.sequences[0].images;
  if (images.size() != 1 || images[0].rows * images[0].columns != step.rows.size() ||
      images[0].columns % side || step.output_rows.size() * side * side != step.rows.size()) {
    throw std::invalid_argument("a tower's step must be one image, of whole squares");
  }
  const size_t columns = images[0].columns, squares = columns / side, area = side * side;
  step.for_each_row(out, [&](size_t row) {
    const size_t corner = (row / squares * columns + row % squares) * side;
    float* to = step.at(out, row);
    for (size_t i = 0; i < area; ++i) {
      const float* from = step.at(x, corner + i / side * columns + i % side);
      if (i == 0 || out.width > x.width) {
        std::copy_n(from, x.width, to + i * x.width);
      } else {
        std::transform(from, from + x.width, to, to, std::plus());
      }
    }
  });
}

// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, right to 1e-7.
void ExactGelu::run(const Step& step) const {
  constexpr float kTerms[] = {1.330274429f, -1.821255978f, 1.781477937f, -0.356563782f,
                              0.31938153f};
  step.for_each_row(out, [&](size_t row) {
    const float* from = step.at(x, row);
    float* to = step.at(out, row);
    std::transform(from, from + x.width, to, [](float v) { return -0.5f * v * v; });
    step.kernels.exponentiate(to, x.width, to);
    for (size_t i = 0; i < x.width; ++i) {
      const float t = 1 / (1 + 0.2316419f * std::abs(from[i]));
      float series = 0;
      for (float term : kTerms) series = (series + term) * t;
      const float tail = 0.39894228f * to[i] * series;
      to[i] = from[i] * (from[i] < 0 ? tail : 1 - tail);
    }
  });
}

}  // namespace ouzel
