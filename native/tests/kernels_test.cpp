// Every buffer has its exact size, so the address sanitizer sees any access outside the contract.
#include "kernels/kernels.h"

#include <cmath>

#include "runtime/draw.h"
#include "runtime/ops.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

std::vector<float> random_floats(size_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return values;
}

std::vector<float> multiply(const WeightType& type, WeightRows weights, const float* x,
                            size_t count) {
  std::vector<const float*> rows;
  for (size_t i = 0; i < count; ++i) rows.push_back(x + i * weights.columns);
  const PanelForm& form = *type.form;
  std::vector<uint8_t> panel(count * ceil_div(weights.columns, form.block_values) *
                             form.block_bytes);
  form.pack(rows.data(), count, weights.columns, panel.data());
  std::vector<float> out(count * weights.count);
  type.multiply(weights, panel.data(), count, out.data(), weights.count);
  return out;
}

void check_product(const WeightType& type, size_t rows, size_t columns, size_t count,
                   std::mt19937& random) {
  const Matrix matrix = {&type, rows, columns, random_groups(type, random)};
  std::vector<uint8_t> bytes[3];
  Planes planes = {};
  for (size_t i = 0; i < std::size(bytes); ++i) {
    bytes[i] = random_weights(1 + rows * matrix.row_bytes(i) + kOverreadBytes, random);
    planes[i] = bytes[i].data() + 1;
  }
  const WeightRows weights = matrix.slice(planes, 0, rows);
  const auto x = random_floats(count * columns, random);
  const auto together = multiply(type, weights, x.data(), count);

  std::vector<uint8_t> bands = bytes[0], row_copy(matrix.row_bytes());
  type.interleave(bands.data() + 1, rows, columns);
  WeightRows interleaved = weights;
  interleaved.data = bands.data() + 1, interleaved.is_interleaved = true;
  CHECK((bands != bytes[0]) == (rows >= kBandRows && columns % type.block_values == 0));
  CHECK(multiply(type, interleaved, x.data(), count) == together);
  CHECK(multiply(type, interleaved, x.data(), 1) == multiply(type, weights, x.data(), 1));
  for (size_t row = 0; row < rows; ++row) {
    type.extract(interleaved, row, row_copy.data());
    CHECK(std::equal(row_copy.begin(), row_copy.end(), weights.data + matrix.offset(0, row)));
  }

  std::vector decoded(rows, std::vector<float>(columns));
  for (size_t row = 0; row < rows; ++row) {
    type.decode(matrix.slice(planes, row, 1), decoded[row].data());
  }
  for (size_t i = 0; i < count; ++i) {
    const auto alone = multiply(type, weights, &x[i * columns], 1);
    for (size_t row = 0; row < rows; ++row) {
      CHECK(alone[row] == together[i * rows + row]);
      double exact = 0, magnitude = 0;
      for (size_t j = 0; j < columns; ++j) {
        exact += double(decoded[row][j]) * x[i * columns + j];
        magnitude += std::abs(decoded[row][j]);
      }
      CHECK(std::abs(alone[row] - exact) <= magnitude / 254);  // half a step of the 8-bit input
    }
  }
}

}  // namespace

TEST(a_product_matches_the_decoded_weights_alone_and_in_a_panel) {
  std::mt19937 random(1);
  for (const Kernels* kernels : available_kernels()) {
    for (size_t i = 0; i < kernels->weight_type_count; ++i) {
      const WeightType& type = kernels->weight_types[i];
      const size_t columns = type.block_values < 32 ? 33 : 3 * type.block_values;
      for (size_t rows : {1, 7, 17, 41}) {
        for (size_t count : {size_t{3}, kPanelRows})
          check_product(type, rows, columns, count, random);
      }
      // Rows so long that they are interleaved in three parts, and multiplied in many chunks.
      check_product(type, 17, 8400 / type.block_bytes * type.block_values, 2, random);
    }
  }
}

TEST(an_activation_that_is_not_finite_reaches_every_result_of_its_row) {
  std::mt19937 random(4);
  for (const Kernels* kernels : available_kernels()) {
    for (const char* name : {"Q8_0", "Q4_0", "Q4_K", "Q6_K"}) {
      const WeightType& type = find_weight_type(*kernels, name);
      const auto bytes = random_weights(3 * 8 * type.block_bytes + kOverreadBytes, random);
      for (float value : {NAN, INFINITY, -INFINITY}) {
        auto x = random_floats(2 * 256, random);
        x[random() % 256] = value;
        const auto out = multiply(type, {bytes.data(), 3, 256}, x.data(), 2);
        for (size_t i = 0; i < out.size(); ++i) CHECK(std::isnan(out[i]) == (i < 3));
      }
    }
  }
}

TEST(a_query_gets_the_same_result_alone_and_among_others) {
  std::mt19937 random(2);
  constexpr size_t kPositions = 70, kFirst = kPositions - kMaxQueries;
  for (const Kernels* kernels : available_kernels()) {
    for (const KvType& kv : {kernels->float16_kv, kernels->float32_kv}) {
      for (size_t size : {size_t{2}, size_t{34}, kMaxHeadSize}) {
        // An unwritten KV cache is all NaN here, which must never reach a result.
        const size_t page_bytes = 2 * kPagePositions * round_up(size, 32) * kv.value_bytes;
        std::vector memory(3, std::vector<uint8_t>(page_bytes, 0xff));
        uint8_t* pages[] = {memory[0].data(), memory[1].data(), memory[2].data()};
        const HeadPages head = {pages, 0, size, size == 34 ? 20 : SIZE_MAX};
        for (size_t position = 0; position < kPositions; ++position) {
          const auto key = random_floats(size, random), value = random_floats(size, random);
          kv.append(head, position, key.data(), value.data());
        }
        const auto values = random_floats(kMaxQueries * size, random);
        std::vector<float> together(values.size()), alone(values.size());
        std::vector<Query> queries;
        for (size_t i = 0; i < kMaxQueries; ++i) {
          queries.push_back({&values[i * size], &together[i * size], kFirst + i});
          const Query query = {&values[i * size], &alone[i * size], kFirst + i};
          kv.attend(head, &query, 1, 0.5);
        }
        kv.attend(head, queries.data(), queries.size(), 0.5);
        CHECK(together == alone);
      }
    }
  }
}

TEST(the_tightest_filters_draw_the_likeliest_token) {
  std::mt19937 random(3);
  for (const Kernels* kernels : available_kernels()) {
    for (size_t size : {1, 31, 513, 5000}) {
      for (Filters filters : {Filters{0, 0, 1, 0}, {1, 1, 1, 0}, {1, 0, 0, 0}, {1, 0, 1, 1}}) {
        auto logits = random_floats(size, random);
        const size_t likeliest = random() % size;
        logits[likeliest] = 1.01f;
        CHECK(draw(*kernels, logits, filters, random(), 0) == likeliest);
      }
    }
  }
}

}  // namespace ouzel::test
