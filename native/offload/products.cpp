#include "offload/products.h"

namespace ouzel::offload {
namespace {

#define OUZEL_NAME(name) #name,
constexpr std::string_view kTypeNames[] = {OUZEL_GPU_TYPES(OUZEL_NAME)};

constexpr size_t kPlanes = 3;
constexpr size_t kCodebookBytes = 16 << 10;  // of the largest

uint32_t type_number(const Matrix& matrix) {
  return uint32_t(std::ranges::find(kTypeNames, matrix.type->name) - kTypeNames);
}

size_t plane_bytes(const Matrix& matrix, size_t plane) {
  return matrix.offset(plane, matrix.rows - 1) + matrix.row_bytes(plane);
}

}  // namespace

static_assert(kTaskOutputs == kPanelRows && sizeof(Int8Block) == 48);  // as product.slang has it

bool Products::has_kernel(const Matrix& matrix) {
  return !matrix.transposer && type_number(matrix) < std::size(kTypeNames);
}

size_t Products::matrix_bytes(const Matrix& matrix) {
  return matrix.bytes() + kCodebookBytes + (kPlanes + 1) * Lane::kPadding;
}

size_t Products::row_bytes(const Matrix& matrix) {
  const size_t blocks = matrix.columns / Int8Block::kValues;
  return blocks * matrix.form()->block_bytes + stride_of(matrix) * sizeof(float);
}

size_t Products::panel_bytes(const Matrix& matrix) {
  return ceil_div(matrix.rows, kTaskOutputs) * Lane::kTaskBytes<ProductTask> + 2 * Lane::kPadding;
}

uint64_t Products::share_codebook(std::string_view type) {
  const Codebooks& books = step_.offload->codebooks();
  const auto book = books.find(type == "IQ4_XS"                ? "IQ4_NL"
                               : type == "IQ1_M"               ? "IQ1_S"
                               : type.find("FP4") != type.npos ? "MXFP4"
                                                               : type);
  if (book == books.end()) return 0;
  const std::string& bytes = book->second;
  return lane_.share(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), {});
}

void Products::use(const Weights& weights) {
  const Matrix& matrix = (weights_ = weights).matrix;
  const auto share = [&](size_t plane) -> uint64_t {
    const size_t bytes = plane_bytes(matrix, plane);
    return bytes ? lane_.share(weights.planes[plane], bytes, weights.slab) : 0;
  };
  whole_ = {};
  whole_.weights = share(0), whole_.scales = share(1), whole_.offsets = share(2);
  whole_.codebook = share_codebook(matrix.type->name);
  whole_.type = type_number(matrix);
  whole_.blocks = uint32_t(matrix.columns / Int8Block::kValues);
  whole_.out_stride = uint32_t(stride_of(matrix));
  whole_.row_bytes = uint32_t(matrix.row_bytes());
  whole_.scale_type = uint32_t(matrix.groups.type);
  whole_.group_blocks = uint32_t(matrix.groups.values / Int8Block::kValues);
  whole_.group_row_shift = std::countr_zero(matrix.groups.rows);
  whole_.plane_row_bytes = uint32_t(matrix.row_bytes(1));
}

void Products::add(const uint8_t* panel, size_t rows, float* out) {
  const auto& [matrix, planes, is_interleaved, slab] = weights_;
  for (size_t first = 0; first < matrix.rows; first += kTaskOutputs) {
    const size_t outputs = std::min<size_t>(kTaskOutputs, matrix.rows - first);
    const WeightRows slice = matrix.slice(planes, first, outputs, is_interleaved);
    products_.push_back(
        {matrix.type, slice, panel, rows, out + first, whole_.out_stride, matrix.factor});

    ProductTask& task = tasks_.emplace_back(whole_);
    task.weights += matrix.offset(0, first);
    task.scales += matrix.offset(1, first);
    task.offsets += matrix.offset(2, first);
    task.panel = lane_.mirrored(panel), task.out = lane_.shared(out + first);
    task.rows = uint32_t(rows), task.outputs = uint32_t(outputs);
    task.banded_outputs = is_interleaved ? uint32_t(outputs / kBandRows * kBandRows) : 0;
    task.skipped_rows = uint32_t(slice.groups.skipped_rows);
  }
}

void Products::finish() {
  const Product& sample = products_[step_.offload->random_below(products_.size())];
  const WeightRows& weights = sample.weights;
  alignas(64) float expected[kPanelRows][kTaskOutputs];
  sample.type->multiply(weights, sample.panel, sample.rows, expected[0], kTaskOutputs);

  lane_.finish(step_, double(kPanelRows * kTaskOutputs * weights.columns), [&](size_t task) {
    const auto& [type, slice, panel, rows, out, stride, factor] = products_[task];
    type->multiply(slice, panel, rows, out, stride);
  });
  for (size_t row = 0; row < sample.rows; ++row) {
    Offload::compare(sample.out + row * sample.stride, expected[row], weights.count, "a product");
  }
  if (std::ranges::all_of(products_, [](const Product& one) { return one.factor == 1; })) return;
  step_.for_each(products_.size(), [&](size_t task) {
    const Product& product = products_[task];
    apply_factor(product.factor, product.out, product.rows, product.weights.count, product.stride);
  });
}

}  // namespace ouzel::offload
