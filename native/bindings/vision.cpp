// A vision tower's ops, and the images of a span.
#include "runtime/ops/vision.h"

#include "bindings/common.h"

using namespace nb::literals;

namespace ouzel {
namespace {

// The caller keeps `values` alive for as long as the span.
void add_image(Span& span, size_t position, size_t rows, size_t columns, bool is_bidirectional,
               const std::optional<Floats<2>>& values) {
  SpanImage image = {position, rows, columns, is_bidirectional};
  const size_t end = span.position + span.tokens.size();
  if (rows * columns == 0 || (values && values->shape(0) != rows * columns) ||
      (!span.images.empty() && span.images.back().end() > position)) {
    throw std::invalid_argument("images must be in order, with a row of values for each position");
  }
  if (is_bidirectional && position < end && end < image.end()) {
    throw std::invalid_argument("a span ends inside a bidirectional image");
  }
  if (values) image.values = values->data(), image.width = values->shape(1);
  span.images.push_back(image);
}

}  // namespace

void bind_vision(nb::module_& m) {
  bind_struct<ImageRows, Value>(m, "ImageRows");
  bind_struct<AttendPatches, Value, Value, Value, Value, size_t, float>(m, "AttendPatches");
  bind_struct<MergePatches, Value, Value, size_t>(m, "MergePatches");
  bind_struct<ExactGelu, Value, Value>(m, "ExactGelu");
  m.def("add_image", add_image, "span"_a, "position"_a, "rows"_a, "columns"_a, "is_bidirectional"_a,
        "values"_a.noconvert().none());
}

}  // namespace ouzel
