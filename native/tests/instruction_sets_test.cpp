// Every kernel of every instruction set against plain loops in double precision, and bit for bit
// against the other sets. Decoded weights are compared with the portable set's, which the Python
// tests compare with independent answers.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <optional>
#include <span>

#include "kernels/kernels.h"
#include "runtime/ops.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

using Floats = std::vector<float>;

// Around one vector of 4, 8 and 16 lanes, and past the longest unrolled loop.
constexpr size_t kSizes[] = {1, 3, 4, 7, 9, 15, 16, 17, 33, 131};

Floats uniform(size_t count, float limit, std::mt19937& random) {
  Floats values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(-limit, limit)(random);
  return values;
}

// Some tens of float32 roundings, at the size of the answer or of 1.
bool is_close(double value, double exact) {
  return std::abs(value - exact) <= 4e-6 * std::max(1.0, std::abs(exact));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Floats results;  // that a check has kept, for comparing the sets with each other

void keep(std::span<const float> more) { results.insert(results.end(), more.begin(), more.end()); }

void for_each_set(const auto& check) {
  std::optional<Floats> first;
  for (const Kernels* kernels : available_kernels()) {
    std::mt19937 random(1);
    try {
      results.clear();
      check(*kernels, random);
      CHECK(!results.empty());
      if (kernels->has_fma) CHECK(results == (first ? *first : first.emplace(results)));
    } catch (const std::logic_error& error) {
      throw std::logic_error(std::string(kernels->name) + ": " + error.what());
    }
  }
}

// Makes 16-bit or 32-bit floats of either sign, each type's all within a factor of two.
void write_scales(std::span<uint8_t> bytes, std::mt19937& random) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = i % 2 ? (random() & 0x80) | 0x3e : random() & 0x7f;
  }
}

void write_block_scales(std::string_view type, std::span<uint8_t> block, std::mt19937& random) {
  if (type == "MXFP4") {
    block[0] = 127 + random() % 2;
  } else if (type == "IQ1_M") {  // the nibble with the scale's sign and highest bits
    block.back() = (block.back() & 0x8f) | 0x30;
  } else if (type == "Q2_K") {
    write_scales(block.last(4), random);
  } else if (type == "Q3_K" || type == "Q6_K") {
    write_scales(block.last(2), random);
  } else if (type.starts_with("IQ") || type.starts_with("Q")) {
    write_scales(block.first(type.ends_with("_1") || type.ends_with("_K") ? 4 : 2), random);
  }
}

// Rows at an odd address. Quantized ones have any codes, or `fill` in every byte but the scales.
std::vector<uint8_t> make_plane(const Matrix& matrix, size_t plane, std::optional<uint8_t> fill,
                                std::mt19937& random) {
  const WeightType& type = *matrix.type;
  auto bytes = random_weights(1 + matrix.rows * matrix.row_bytes(plane) + kOverreadBytes, random);
  const auto rows = std::span(bytes).subspan(1, matrix.rows * matrix.row_bytes(plane));
  if (plane > 0) {
    write_scales(rows, random);
  } else if (type.block_values >= Int8Block::kValues) {
    for (uint8_t& byte : rows) byte = fill.value_or(random());
    for (size_t at = 0; at < rows.size(); at += type.block_bytes) {
      write_block_scales(type.name, rows.subspan(at, type.block_bytes), random);
    }
  }
  return bytes;
}

// Three rows that 8 bits hold exactly: the highest codes, the lowest, and any.
Floats exact_activations(size_t columns, std::mt19937& random) {
  Floats x(3 * columns);
  for (size_t j = 0; j < columns; ++j) {
    const size_t block = j / Int8Block::kValues;
    const int code = j % Int8Block::kValues == block * 7 % 32 ? 127 : int(random() % 255) - 127;
    x[j] = 127;
    x[columns + j] = -127;
    x[2 * columns + j] = code / float(1 << block % 3);
  }
  return x;
}

void check_weights(const WeightType& type, size_t rows, size_t columns, std::optional<uint8_t> fill,
                   std::mt19937& random, std::optional<Groups> groups = {}) {
  const Matrix matrix = {&type, rows, columns, groups ? *groups : random_groups(type, random)};
  std::vector<uint8_t> bytes[3];
  Planes planes = {};
  for (size_t i = 0; i < std::size(bytes); ++i) {
    bytes[i] = make_plane(matrix, i, fill, random);
    planes[i] = bytes[i].data() + 1;
  }
  const Floats x = exact_activations(columns, random);
  const float* inputs[] = {&x[0], &x[columns], &x[2 * columns]};
  const auto multiply = [&](size_t first, size_t count) {
    const PanelForm& form = *type.form;
    std::vector<uint8_t> panel(count * ceil_div(columns, form.block_values) * form.block_bytes);
    form.pack(inputs + first, count, columns, panel.data());
    Floats out(count * rows);
    type.multiply(matrix.slice(planes, 0, rows), panel.data(), count, out.data(), rows);
    return out;
  };
  const Floats together = multiply(0, 3);
  keep(together);
  for (size_t i = 0; i < 3; ++i) {
    CHECK(std::ranges::equal(multiply(i, 1), std::span(together).subspan(i * rows, rows)));
  }

  const WeightType& portable = find_weight_type(*available_kernels().back(), type.name);
  Floats decoded(columns), weights(columns);
  for (size_t row = 0; row < rows; ++row) {
    type.decode(matrix.slice(planes, row, 1), decoded.data());
    portable.decode(matrix.slice(planes, row, 1), weights.data());
    CHECK(decoded == weights);
    for (size_t i = 0; i < 3; ++i) {
      double exact = 0, largest = 0, length = 0;
      for (size_t j = 0; j < columns; ++j) {
        exact += double(weights[j]) * inputs[i][j];
        largest = std::max<double>(largest, std::abs(weights[j]));
        length += std::abs(inputs[i][j]);
      }
      // Only float32 rounds, but in terms up to 256 times a weight where an offset cancels a code.
      CHECK(std::abs(together[i * rows + row] - exact) <= 256 * 0x1p-24 * largest * length);
    }
  }
}

// To the nearest float16, or the largest.
float round_to_half(float x) {
  const int exponent = std::max(std::ilogb(x), -14) - 10;
  return std::clamp(std::ldexp(std::nearbyint(std::ldexp(x, -exponent)), exponent), -65504.f,
                    65504.f);
}

void check_attention(const KvType& kv, size_t size, size_t window, size_t count,
                     std::mt19937& random) {
  constexpr size_t kPositions = 2 * kPagePositions + 2;
  constexpr float kScale = 0.25;
  const size_t page_bytes = 2 * kPagePositions * round_up(size, 32) * kv.value_bytes;
  std::vector memory(3, std::vector<uint8_t>(page_bytes, 0xff));
  uint8_t* pages[] = {memory[0].data(), memory[1].data(), memory[2].data()};
  const HeadPages head = {pages, 0, size, window};
  Floats keys = uniform(kPositions * size, 1, random), values = uniform(keys.size(), 1, random);
  if (window == 1) values.back() = 1e6;                                      // beyond float16
  if (size == 1) keys[kPagePositions] = 64, keys[2 * kPagePositions] = -64;  // which rescale sums
  for (size_t p = 0; p < kPositions; ++p) kv.append(head, p, &keys[p * size], &values[p * size]);
  if (kv.value_bytes == 2) {
    for (float& key : keys) key = round_to_half(key);
    for (float& value : values) value = round_to_half(value);
  }

  const Floats x = uniform(count * size, 2, random);
  Floats out(x.size());
  std::vector<Query> queries;
  for (size_t i = 0; i < count; ++i) {
    queries.push_back({&x[i * size], &out[i * size], kPositions - count + i});
  }
  kv.attend(head, queries.data(), count, kScale);
  keep(out);

  for (const Query& query : queries) {
    std::vector<double> sums(size);
    double total = 0;
    for (size_t end = query.position + 1, p = end - std::min(end, window); p < end; ++p) {
      double score = 0;
      for (size_t d = 0; d < size; ++d) score += double(query.values[d]) * keys[p * size + d];
      const double weight = std::exp(score * kScale);
      total += weight;
      for (size_t d = 0; d < size; ++d) sums[d] += weight * values[p * size + d];
    }
    for (size_t d = 0; d < size; ++d) CHECK(is_close(query.out[d], sums[d] / total));
  }
}

void check_delta_rule(const Kernels& kernels, size_t key_size, size_t value_size,
                      std::mt19937& random) {
  constexpr size_t kRows = 4;
  const Floats queries = uniform(kRows * key_size, 1, random),
               keys = uniform(kRows * key_size, 0.3, random),
               values = uniform(kRows * value_size, 1, random);
  const float decays[kRows] = {0.5, 1, 0.9, 0.7}, betas[kRows] = {1, 0.3, 0.6, 0.8};
  struct alignas(64) Strip {
    float values[kStripColumns];
  };
  const auto run = [&](size_t step) {
    std::vector<Strip> before(ceil_div(value_size, kStripColumns) * key_size), after = before;
    Floats out(values.size());
    for (size_t row = 0; row < kRows; row += step, before.swap(after)) {
      kernels.linear_attention(
          {step, key_size, value_size, key_size, value_size, &queries[row * key_size],
           &keys[row * key_size], &values[row * value_size], decays + row, betas + row,
           &out[row * value_size]},
          before[0].values, after[0].values);
    }
    return out;
  };
  const Floats out = run(kRows);
  keep(out);
  CHECK(run(1) == out && run(2) == out);

  for (size_t column = 0; column < value_size; ++column) {
    std::vector<double> state(key_size);
    for (size_t row = 0; row < kRows; ++row) {
      const float *key = &keys[row * key_size], *query = &queries[row * key_size];
      double predicted = 0, exact = 0;
      for (size_t d = 0; d < key_size; ++d) predicted += key[d] * (state[d] *= decays[row]);
      const double change = (values[row * value_size + column] - predicted) * betas[row];
      for (size_t d = 0; d < key_size; ++d) exact += query[d] * (state[d] += key[d] * change);
      CHECK(is_close(out[row * value_size + column], exact));
    }
  }
}

}  // namespace

// Whoever runs these tests on an emulator reads this line to see what they covered.
TEST(the_last_instruction_set_is_the_portable_one) {
  std::string names;
  for (const Kernels* kernels : available_kernels()) (names += ' ') += kernels->name;
  std::printf("instruction sets:%s\n", names.c_str());
  CHECK(available_kernels().back()->name == "portable");
}

TEST(every_weight_type_decodes_and_multiplies_any_codes) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (const WeightType& type : std::span(kernels.weight_types, kernels.weight_type_count)) {
      const size_t block = type.block_values;
      for (size_t rows : {1, 5, 16, 19, 33}) {
        // Nine blocks pass the eight scales that are widened at once; floats may end anywhere.
        const size_t columns = block < 32 ? rows + 2 : block == 32 ? 9 * block : 2 * block;
        check_weights(type, rows, columns, std::nullopt, random);
      }
      for (uint8_t fill : {0x00, 0x7f, 0x80, 0xff}) check_weights(type, 17, block, fill, random);
    }
  });
}

TEST(integers_may_be_centred_or_have_zero_points) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t packed : {8, 4}) {
      const WeightType& type = find_weight_type(kernels, packed == 8 ? "AFFINE4" : "AFFINE8");
      check_weights(type, 33, 288, {}, random, Groups{32, FloatType::kF32, 1, 0, false});
      check_weights(type, 33, 288, {}, random, Groups{32, FloatType::kBF16, packed, 3});
    }
  });
}

TEST(attention_is_a_softmax_over_the_window) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (const KvType& kv : {kernels.float16_kv, kernels.float32_kv}) {
      for (size_t size : {1, 17, 64, 70}) {
        for (size_t window : {size_t{1}, size_t{37}, SIZE_MAX}) {
          for (size_t count : {1, 2, 15}) check_attention(kv, size, window, count, random);
        }
      }
    }
  });
}

TEST(the_delta_rule_follows_its_equations_in_steps_of_any_length) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t key_size : {1, 19}) {
      for (size_t value_size : kSizes) check_delta_rule(kernels, key_size, value_size, random);
    }
  });
}

TEST(a_convolution_is_the_silu_of_its_taps) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t size : kSizes) {
      const Floats a = uniform(size, 2, random), b = uniform(size, 2, random),
                   c = uniform(size, 2, random);
      const Tap taps[] = {{a.data(), b.data()}, {b.data(), c.data()}, {c.data(), a.data()}};
      Floats out(size);
      kernels.causal_conv1d(taps, 3, true, size, out.data());
      keep(out);
      for (size_t i = 0; i < size; ++i) {
        const double sum = double(a[i]) * b[i] + double(b[i]) * c[i] + double(c[i]) * a[i];
        CHECK(is_close(out[i], sum * sigmoid(sum)));
      }
    }
  });
}

TEST(a_convolution_may_offset_its_taps_and_go_without_silu) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t size : kSizes) {
      const Floats a = uniform(size, 1, random), b = uniform(size, 1, random);
      const Tap taps[] = {{a.data(), b.data(), 0.5}, {b.data(), a.data(), -0.25}};
      Floats out(size);
      kernels.causal_conv1d(taps, 2, false, size, out.data());
      keep(out);
      for (size_t i = 0; i < size; ++i) {
        CHECK(is_close(out[i], a[i] * (b[i] + 0.5) + b[i] * (a[i] - 0.25)));
      }
    }
  });
}

TEST(residual_blocks_are_weighed_by_their_norms) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t size : kSizes) {
      const Floats a = uniform(size, 1, random), b = uniform(size, 2, random),
                   query = uniform(size, 1.f / float(size), random);
      const auto score = [&](const Floats& x) {
        double squares = 0, product = 0;
        for (size_t i = 0; i < size; ++i) squares += x[i] * x[i], product += x[i] * query[i];
        return product / std::sqrt(squares / size + 0.5);
      };
      const float* blocks[] = {a.data(), b.data()};
      Floats out(size);
      kernels.attend_residuals({blocks, 2, size, query.data(), 0.5, false}, out.data());
      keep(out);
      const double share = sigmoid(score(a) - score(b));
      for (size_t i = 0; i < size; ++i) CHECK(is_close(out[i], share * a[i] + (1 - share) * b[i]));
    }
  });
}

TEST(vector_kernels_follow_their_equations) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t size : kSizes) {
      for (float limit : {3, 200}) {
        const Floats x = uniform(size, limit, random), y = uniform(size, 1, random);
        Floats out(size);
        const auto is = [&](const auto& equation) {
          keep(out);
          for (size_t i = 0; i < size; ++i) {
            if (!is_close(out[i], equation(double(x[i])) * y[i])) return false;
          }
          return true;
        };
        double squares = 0;
        for (double value : x) squares += value * value;
        kernels.rms_norm(x.data(), y.data(), 0.5, size, out.data());
        CHECK(is([&](double v) { return v / std::sqrt(squares / size + 0.5); }));
        kernels.gate({Activation::kSigmoid}, x.data(), y.data(), size, out.data());
        CHECK(is(sigmoid));
        kernels.gate({Activation::kSilu}, x.data(), y.data(), size, out.data());
        CHECK(is([](double v) { return v * sigmoid(v); }));
        kernels.gate({Activation::kGelu}, x.data(), y.data(), size, out.data());
        CHECK(is([](double v) {
          return v / 2 * (1 + std::tanh(0.7978845608 * (v + 0.044715 * v * v * v)));
        }));
        kernels.gate({Activation::kTanh}, x.data(), y.data(), size, out.data());
        CHECK(is([](double v) { return std::tanh(v); }));
        kernels.gate({Activation::kSitu, 4}, x.data(), y.data(), size, out.data());
        CHECK(is([](double v) { return 4 * std::tanh(v / 4) * sigmoid(v); }));
        double scaled = 0;
        for (size_t i = 0; i < size; ++i) scaled += std::pow(double(x[i]) * y[i], 2);
        kernels.clip_norm(x.data(), y.data(), 5, 1.5, size, out.data());
        CHECK(is([&](double v) { return v * std::min(1., 5 / std::sqrt(scaled)) * 1.5; }));
        kernels.soft_cap(x.data(), 5, size, out.data());
        for (size_t i = 0; i < size; ++i) CHECK(is_close(out[i], 5 * std::tanh(x[i] / 5.0)));
      }
    }
  });
}

TEST(odds_and_their_mass_see_every_lane) {
  for_each_set([](const Kernels& kernels, std::mt19937& random) {
    for (size_t size : kSizes) {
      for (size_t likeliest = 0; likeliest < size; ++likeliest) {
        Floats x = uniform(size, 4, random), odds(size);
        x[likeliest] = 5;
        kernels.odds(x.data(), 0.5, size, odds.data());
        double sum = 0;
        size_t count = 0;
        const float floor = odds[size / 2];
        for (size_t i = 0; i < size; ++i) {
          CHECK(is_close(odds[i], std::exp((x[i] - 5.0) / 2)));
          if (odds[i] >= floor) sum += odds[i], ++count;
        }
        const Mass mass = kernels.mass(odds.data(), floor, size);
        CHECK(is_close(mass.sum, sum) && mass.count == count);
        keep({&mass.sum, 1});

        x[likeliest] = NAN;
        kernels.odds(x.data(), 0.5, size, odds.data());
        CHECK(std::isnan(odds[likeliest]) && std::isnan(kernels.mass(odds.data(), 1, size).sum));
      }
    }
  });
}

}  // namespace ouzel::test
