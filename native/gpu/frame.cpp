#include "gpu/frame.h"

#include <cstring>

namespace ouzel::gpu {
namespace {

size_t lay_out(const Program& program, size_t rows, size_t output_rows, Address start, Step& step) {
  constexpr size_t kAlignment = 256;
  Scratch memory(start);
  for (size_t arena = 0; arena < kArenas; ++arena) {
    step.counts[arena] = arena == kRowArena ? rows : output_rows;
    step.strides[arena] = program.strides[arena];
    step.arenas[arena] =
        memory.take<float>(step.counts[arena] * program.strides[arena], kAlignment);
  }
  step.drawing = memory.take<DrawScratch>(1, kAlignment);
  const size_t partial_bytes = std::min(rows, kFewRows) * program.partial_bytes;
  step.partials = memory.take<float>(partial_bytes / sizeof(float), kAlignment);
  return memory.used_bytes();
}

}  // namespace

size_t activation_bytes(const Program& program, size_t rows, size_t output_rows) {
  Step step;
  return lay_out(program, rows, output_rows, nullptr, step);
}

Frame::Frame(const std::vector<Span>& spans, const std::deque<Pages>& page_pools) : spans(spans) {
  const auto address = [&](PageKind kind, int64_t page) {
    return page == kNoPage ? nullptr : page_pools[kind].address(page);
  };
  for (const Span& span : spans) {
    span.check(page_pools[kWindowPage].page_bytes, page_pools[kRecurrentPage].page_bytes);
    const size_t count = span.tokens.size();
    Sequence sequence = {int(rows.size()), int(count), int(span.position), {}, nullptr, nullptr, 0};
    for (PageKind kind : {kFullPage, kWindowPage}) {
      sequence.pages[kind] = pages.size();
      if (page_pools[kind].page_bytes == 0) continue;
      for (int64_t page : kind == kFullPage ? span.pages : span.window_pages) {
        pages.push_back(address(kind, page));
      }
    }
    for (size_t i = 0; i < count; ++i) {
      if (count - i <= span.outputs) output_rows.push_back(rows.size());
      rows.push_back({span.tokens[i], int(span.position + i), int(sequences.size()), 0, nullptr});
    }
    for (const SpanImage& image : span.images) {
      const size_t end = image.is_bidirectional ? std::min(image.end(), span.position + count) : 0;
      for (size_t position = std::max(image.position, span.position); position < end; ++position) {
        rows[sequence.first_row + position - span.position].ahead = end - 1 - position;
      }
    }
    for (const auto& [position, page] : span.recurrent_pages) {
      if (page_pools[kRecurrentPage].page_bytes == 0 || position == 0) continue;
      float* numbers = reinterpret_cast<float*>(address(kRecurrentPage, page));
      if (position == span.position) {
        sequence.before = numbers;
      } else {
        rows.at(sequence.first_row + position - span.position - 1).saved = numbers;
      }
    }
    sequences.push_back(sequence);
    counts[kLongestSequence] = std::max(counts[kLongestSequence], count);
  }
  counts[kOne] = 1, counts[kSequences] = sequences.size();
  counts[kRows] = rows.size(), counts[kOutputRows] = output_rows.size();
}

void Frame::place(const Program& program, Address activations, DeviceRegion& tables,
                  Stream& stream) {
  lay_out(program, rows.size(), output_rows.size(), activations, step);
  std::vector<uint8_t> bytes;
  const auto add = [&]<class T>(const std::vector<T>& table) {
    const size_t start = round_up(bytes.size(), alignof(T));
    bytes.resize(start + table.size() * sizeof(T));
    std::ranges::copy(table, reinterpret_cast<T*>(bytes.data() + start));
    return reinterpret_cast<const T*>(tables.data() + start);
  };
  step.rows = add(rows), step.output_rows = add(output_rows), step.sequences = add(sequences);
  step.pages = add(pages);
  for (size_t i = 0; i < spans.size(); ++i) {
    std::vector<Image> images;
    for (const SpanImage& image : spans[i].images) {
      images.push_back({int(image.position), int(image.rows), int(image.columns)});
    }
    sequences[i].images = add(images), sequences[i].image_count = images.size();
  }
  const size_t first_sequence = Address(step.sequences) - tables.data();
  std::memcpy(bytes.data() + first_sequence, sequences.data(), std::span(sequences).size_bytes());
  tables.grow(bytes.size());
  stream.upload(tables.data(), bytes.data(), bytes.size());  // unpinned RAM is copied at once
}

}  // namespace ouzel::gpu
