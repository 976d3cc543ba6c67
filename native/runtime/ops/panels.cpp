#include "runtime/ops/panels.h"

namespace ouzel {
namespace {

std::optional<FloatType> float_type(const Matrix& matrix) {
  if (matrix.type->name == "F32") return FloatType::kF32;
  if (matrix.type->name == "F16") return FloatType::kF16;
  if (matrix.type->name == "BF16") return FloatType::kBF16;
  return {};
}

}  // namespace

void Panels::multiply_transposed(RowRange panel, const Matrix& matrix, const Planes& planes,
                                 RowRange columns, float* out, size_t stride) const {
  constexpr size_t kRows = FloatBlock::kValues;
  const std::optional<FloatType> type = float_type(matrix);
  const auto* x = reinterpret_cast<const FloatBlock*>(data_ + panel.first * row_bytes_);
  alignas(64) float decoded[kRows][kMaxHeadSize];

  for (size_t row = 0; row < matrix.rows; row += kRows, x += panel.count) {
    const size_t count = std::min(kRows, matrix.rows - row);
    FloatRows rows = {FloatType::kF32, reinterpret_cast<uint8_t*>(decoded),
                      count,           sizeof *decoded,
                      columns.count,   row == 0};
    if (type) {
      rows.type = *type;
      rows.data = matrix.slice(planes, row, count).data;
      rows.stride = matrix.row_bytes();
    } else {
      for (size_t i = 0; i < count; ++i) {
        matrix.type->decode(matrix.slice(planes, row + i, 1), decoded[i]);
      }
    }
    rows.data += columns.first * (rows.type == FloatType::kF32 ? 4 : 2);
    matrix.transposer->mix(rows, x, panel.count, out, stride);
  }
}

}  // namespace ouzel
