// One launch of products: quantized weights times panels that lie in a lane.
#pragma once

#include "offload/offload.h"
#include "runtime/ops/panels.h"

namespace ouzel::offload {

// A matrix in memory, which must stay there until its launch has finished.
struct Weights {
  Matrix matrix;
  Planes planes;
  bool is_interleaved;
  Slab slab;  // empty if the memory is soon to be reused
};

class Products {
 public:
  static bool has_kernel(const Matrix& matrix);
  // The floats between two rows of results.
  static size_t stride_of(const Matrix& matrix) { return round_up(matrix.rows, 16); }
  // The staging memory for a matrix, and for each row that it multiplies: its input and results.
  static size_t matrix_bytes(const Matrix& matrix);
  static size_t row_bytes(const Matrix& matrix);
  // The staging memory for each panel besides.
  static size_t panel_bytes(const Matrix& matrix);

  Products(const Step& step, Lane& lane) : step_(step), lane_(lane) {}

  // Sets the weights that the next panels are multiplied by.
  void use(const Weights& weights);
  // The caller uploads the panel. `out` lies in the lane too, with rows stride_of() apart.
  void add(const uint8_t* panel, size_t rows, float* out);

  void launch() { lane_.launch(step_, kMultiply, tasks_); }
  // Waits for the results, checks some, and applies each matrix's factor.
  void finish();

 private:
  // A task, in the CPU's terms.
  struct Product {
    const WeightType* type;
    WeightRows weights;
    const uint8_t* panel;
    size_t rows;
    float* out;
    size_t stride;
    float factor;
  };

  uint64_t share_codebook(std::string_view type);

  const Step& step_;
  Lane& lane_;
  Weights weights_;
  ProductTask whole_;  // the fields that depend only on the weights
  std::vector<ProductTask> tasks_;
  std::vector<Product> products_;
};

}  // namespace ouzel::offload
