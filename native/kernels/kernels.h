// The arithmetic of the native core, as a table of functions for each instruction set.
//
// Every kernel gives a row the same bits whatever other rows it is called with, and on every
// instruction set that has a fused multiply-add.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ouzel {

constexpr size_t ceil_div(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }

constexpr float kInfinity = __builtin_inff();

// A product takes its activations as a panel: a few rows, cut into blocks and laid out
// [block][row], so that one unpacked block of weights is multiplied with every row in one sweep.
constexpr size_t kPanelRows = 64;

struct Int8Block {  // activations for quantized weights; a value is scale * code
  static constexpr size_t kValues = 32;
  int8_t codes[kValues];
  float scale;  // NaN if a value is not finite
  // Of the codes, negated: a product subtracts them for the weights' centre or minimum.
  float minus_sum, minus_half_sums[2];
};

// An Int8Block in which each eight columns are in the order 0, 2, 4, 6, 1, 3, 5, 7.
struct EvenOddBlock : Int8Block {};

// An Int8Block in which each 16 columns are in the order 0, 4, 8, 12, 1, 5, 9, 13 and so on, which
// is how they come out of a word of 2-bit codes.
struct ByFoursBlock : Int8Block {};

// For weights so precise that rounding to 8 bits would add much to their error. It takes twice the
// arithmetic.
struct RefinedBlock {
  static constexpr size_t kValues = Int8Block::kValues;
  Int8Block rounded, remainder;
};

struct FloatBlock {  // activations for float weights; zeros follow the last column
  static constexpr size_t kValues = 8;
  float values[kValues];
};

// The kind of block that a panel is made of.
struct PanelForm {
  size_t block_values;
  size_t block_bytes;
  // Packs `columns` values of each of `count` rows.
  void (*pack)(const float* const* rows, size_t count, size_t columns, void* panel);
};

enum class FloatType { kF32, kF16, kBF16, kE8M0, kE4M3 };

// For a type whose scales and offsets lie in planes apart from its codes: which weights share a
// scale, and its type.
struct Groups {
  size_t values;  // columns: 16 for E4M3, or else a multiple of 32. A row's last may have fewer
  FloatType type;
  size_t rows = 1;          // a power of two
  size_t skipped_rows = 0;  // of the first group, where the weights start inside it
  bool has_offsets = true;

  constexpr size_t value_bytes() const {
    return type == FloatType::kF32 ? 4 : (type >= FloatType::kE8M0 ? 1 : 2);
  }
  // Rows never share offsets. Here they share a word, which packs their integer zero points, and a
  // row of the first plane holds the scales of each in turn.
  constexpr bool has_zero_points() const { return has_offsets && rows > 1; }

  constexpr size_t row_bytes(size_t columns) const {  // of the scales of one row of weights
    return ceil_div(columns, values) * value_bytes();
  }
  constexpr size_t plane_row_bytes(size_t plane, size_t columns) const {
    if (!has_zero_points()) return plane == 1 || has_offsets ? row_bytes(columns) : 0;
    return plane == 1 ? rows * row_bytes(columns) : ceil_div(columns, values) * sizeof(uint32_t);
  }
  constexpr size_t plane_row(size_t row) const {
    return (skipped_rows + row) >> std::countr_zero(rows);
  }
};

// Kernels may load, and ignore, this many bytes past the last one of some weights.
constexpr size_t kOverreadBytes = 32;

// Interleaved weights come in bands of this many rows: see bands.h.
constexpr size_t kBandRows = 16;

// Rows of weights, at any alignment.
struct WeightRows {
  const uint8_t* data;
  size_t count;
  size_t columns;
  Groups groups = {};
  const uint8_t *scales = nullptr, *offsets = nullptr;  // one value for each group
  bool is_interleaved = false;                          // or else they are as they lie in a file
};

struct WeightType {
  std::string_view name;
  size_t block_values;
  size_t block_bytes;
  const PanelForm* form;
  // out[i * stride + j] = row i of the panel . row j of the weights
  void (*multiply)(WeightRows weights, const void* panel, size_t count, float* out, size_t stride);
  void (*decode)(WeightRows one_row, float* out);  // the row must not be interleaved
  // Interleaves rows in place, so that they multiply faster. Their scales and offsets stay.
  void (*interleave)(uint8_t* data, size_t rows, size_t columns);
  // Copies one row, as it lies in the file.
  void (*extract)(WeightRows weights, size_t row, uint8_t* out);
};

// A page of the KV cache holds a head's keys as [dimension][position] and then its values as
// [dimension / 32][position][32]. The dimension is padded to a multiple of 32.
constexpr size_t kPagePositions = 32;
constexpr size_t kMaxHeadSize = 1024;
constexpr size_t kMaxQueries = 24;

// A bias of attention's scores by distance. Each query mixes its own from these profiles. One runs
// from the distance `extent` - 1 down to 0, and has kPagePositions zeros on either side.
struct DistanceProfiles {
  const float* values;
  size_t count, extent;
};

struct HeadPages {
  uint8_t* const* pages;  // of one sequence, from position 0
  size_t offset;          // of this head in every page
  size_t head_size;
  size_t window;  // how many positions a query sees at most; earlier pages need not exist
  DistanceProfiles profiles = {};
};

struct Query {
  const float* values;
  float* out;
  size_t position;          // it sees the positions up to this one
  float sink = -kInfinity;  // an attention sink: a score that has no value
  const float* profile_weights = nullptr;
  size_t ahead = 0;  // so many of the last positions do not count toward the window
};

// Latent attention takes a group of heads and a block of entries at a time. The group's queries are
// [size][kGroupHeads]. Zeros pad an entry to a multiple of kEntryUnit.
constexpr size_t kGroupHeads = 16, kBlockEntries = 16, kEntryUnit = 32;
constexpr float kNoScore = -1e30f;

struct Entries {
  const float* values;
  size_t count, size, stride;

  [[gnu::always_inline]] const float* at(size_t index) const { return values + index * stride; }
};

// The online softmax of a group of heads, over the entries so far.
struct Partial {
  size_t heads, width;
  float* sums;  // [kGroupHeads][width], not yet divided by the totals
  float largest[kGroupHeads] = {};
  float totals[kGroupHeads] = {};  // of e^(score - largest)
};

// The kernels for a KV cache of float16 or of float32.
struct KvType {
  size_t value_bytes;
  void (*append)(HeadPages head, size_t position, const float* key, const float* value);
  // At most kMaxQueries queries, by ascending position.
  void (*attend)(HeadPages head, const Query* queries, size_t count, float scale);
  // These convert floats to a padded latent entry, and back.
  void (*narrow)(const float* from, size_t size, void* entry);
  void (*widen)(const void* entry, size_t size, float* to);
};

// Up to eight rows of floats, at any alignment.
struct FloatRows {
  FloatType type;
  const uint8_t* data;
  size_t count, stride, width;  // the stride is in bytes
  bool is_first;                // so that the results start from zero
};

// One row of a convolution's input, and the weights that multiply it.
struct Tap {
  const float *x, *weights;
  float offset = 0;  // added to every weight
};
constexpr size_t kMaxTaps = 16;

// How a row updates the state of linear attention, a matrix [key, value], after decaying it.
enum class Recurrence {
  kGatedDelta,     // state += beta * key * (value - key . state)
  kKimiDelta,      // the same, with a decay for each of the key's channels
  kSelectiveScan,  // Mamba-2: state += dt * key * value
};

// One head's state is laid out in strips of columns: [value / 16][key][16].
constexpr size_t kStripColumns = 16;
// Consecutive rows of one head's linear attention.
struct LinearAttentionRows {
  size_t count, key_size, value_size;
  size_t key_stride, value_stride;  // between rows: of queries and keys, of values and results
  const float *queries, *keys, *values;
  const float *decays, *betas;  // one for each row; Kimi's decays are [count][key_size]
  float* out;
  Recurrence recurrence = Recurrence::kGatedDelta;
  const float* decayed_keys = nullptr;  // for Kimi's: the keys times the decays
};

// For each column, a mean of values that is weighted by the softmax of their scores.
struct RunningMean {
  float *largest, *totals, *sums;
};

constexpr size_t kMaxResidualBlocks = 64;

// One row's blocks of the residual stream, and the query that scores their RMS norms.
struct Residuals {
  const float* const* blocks;
  size_t count, size;
  const float* query;
  float epsilon;
  bool norms_values;  // the norms are summed, and not the blocks as they are
};

enum class Activation { kSilu, kGelu, kSigmoid, kRelu, kTanh, kSitu };

// A gated activation: activation(min(gate, gate_limit)) * (clamp(x, limit) + offset)
// SiTU is SiLU with soft caps at those limits, and its sigmoid takes the gate as it is.
struct Gating {
  Activation activation;
  float gate_limit = kInfinity, limit = kInfinity, offset = 0;
  float sharpness = 1;  // SiLU is gate * sigmoid(sharpness * gate)
};

struct Mass {
  float sum;
  uint32_t count;
};

struct Kernels {
  std::string_view name;
  bool has_fma;  // all sets that have a fused multiply-add give the same bits
  const WeightType* weight_types;
  size_t weight_type_count;
  KvType float16_kv;
  KvType float32_kv;
  // The weight may be null.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, size_t size, float* out);
  void (*gate)(Gating gating, const float* gate, const float* x, size_t size, float* out);
  void (*exponentiate)(const float* x, size_t size, float* out);
  // out[i * stride] += the sum of the rows, weighted by weights[i]
  void (*mix)(const FloatRows& rows, const FloatBlock* weights, size_t count, float* out,
              size_t stride);
  // Latent attention: adds a block of entries to a group of heads' partial results.
  void (*attend_entries)(const float* queries, const Entries& entries, float scale,
                         Partial& partial);
  // index_scores[i] += the sum over the heads of weight * max(0, query . entry i)
  void (*indexer_scores)(const float* queries, const float* weights, const Entries& entries,
                         float* index_scores);
  // Adds a value to each running mean, with the score plus the bias, and writes the means.
  void (*softmax_pool)(RunningMean mean, const float* values, const float* scores,
                       const float* biases, size_t size, float* out);
  // out = cap * tanh(x / cap)
  void (*soft_cap)(const float* x, float cap, size_t size, float* out);
  // out = the sum of each tap's product, or its SiLU
  void (*causal_conv1d)(const Tap* taps, size_t count, bool has_silu, size_t size, float* out);
  // out = x * factors, shrunk to a Euclidean norm of at most `limit`, times `gain`. The factors may
  // be null.
  void (*clip_norm)(const float* x, const float* factors, float limit, float gain, size_t size,
                    float* out);
  // out = the sum of the blocks, weighted by the softmax of their scores
  void (*attend_residuals)(const Residuals& row, float* out);
  // Advances a head's state by some rows. `after` starts on a cache line, and may be `before`.
  void (*linear_attention)(const LinearAttentionRows& rows, const float* before, float* after);
  // out = exp((x - max(x)) * scale); NaN stays NaN.
  void (*odds)(const float* x, float scale, size_t size, float* out);
  // Sums and counts the values that are not below `floor`.
  Mass (*mass)(const float* x, float floor, size_t size);
};

// The instruction sets that this CPU can run, best first.
std::vector<const Kernels*> available_kernels();

// Throws std::invalid_argument for an unknown name.
const WeightType& find_weight_type(const Kernels& kernels, std::string_view name);

}  // namespace ouzel
