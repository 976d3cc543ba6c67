// The ops of a program. graph/nodes.py describes each, and backends/reference defines it in NumPy.
// Where nodes.py says `works_in_place`, an op's result may lie where its first input does.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "runtime/ngram_hash.h"
#include "runtime/ops/vision.h"
#include "runtime/step.h"

namespace ouzel {

inline void apply_factor(float factor, float* out, size_t rows, size_t columns, size_t stride) {
  for (size_t row = 0; factor != 1 && row < rows; ++row, out += stride) {
    for (size_t column = 0; column < columns; ++column) out[column] *= factor;
  }
}

// The type and shape of a matrix of weights.
struct Matrix {
  const WeightType* type;
  size_t rows;
  size_t columns;
  Groups groups = {};
  // Set if it is stored as [inputs, outputs], to the kernels that multiply such a matrix. It is
  // then one tile. Unless it holds floats, it has at most kMaxHeadSize columns.
  const Kernels* transposer = nullptr;
  float factor = 1;  // of every weight. The kernels leave it out

  size_t inputs() const { return transposer ? rows : columns; }
  size_t outputs() const { return transposer ? columns : rows; }
  const PanelForm* form() const {
    return (transposer ? &find_weight_type(*transposer, "F32") : type)->form;
  }

  size_t row_bytes(size_t plane = 0) const {
    if (plane == 0) return columns * type->block_bytes / type->block_values;
    return groups.values ? groups.plane_row_bytes(plane, columns) : 0;
  }

  // The byte at which a row starts in a plane: that of the codes, the scales or the offsets.
  size_t offset(size_t plane, size_t row) const {
    return (plane == 0 ? row : groups.plane_row(row)) * row_bytes(plane);
  }

  size_t bytes() const {
    return rows * row_bytes() + (groups.plane_row(rows - 1) + 1) * (row_bytes(1) + row_bytes(2));
  }

  // `count` rows from `first` on, of a matrix whose data starts at `planes`. If it is interleaved,
  // the rows must be whole bands, or else the last ones.
  WeightRows slice(const Planes& planes, size_t first, size_t count,
                   bool is_interleaved = false) const {
    const auto start = [&](size_t plane) { return planes[plane] + offset(plane, first); };
    Groups sliced = groups;
    sliced.skipped_rows = (groups.skipped_rows + first) & (groups.rows - 1);
    return {start(0), count, columns, sliced, start(1), start(2), is_interleaved};
  }

  void decode(const WeightRows& one_row, float* out) const {
    type->decode(one_row, out);
    apply_factor(factor, out, 1, columns, 0);
  }
};

// A matrix of the trunk: consecutive tiles, all but the last of `tile_rows` rows. That is a
// multiple of groups.rows, so every tile starts at the same row of a group of scales.
struct Tiled {
  Matrix matrix;
  size_t first_tile;
  size_t tile_rows;

  Matrix shape(size_t tile) const {
    Matrix part = matrix;
    part.rows = std::min(tile_rows, matrix.rows - (tile - first_tile) * tile_rows);
    return part;
  }

  size_t end_tile() const { return first_tile + ceil_div(matrix.rows, tile_rows); }
};

struct Embed {
  Value out;
  Matrix table;
  Extents stored;
  std::optional<Tiled> tied;  // the same table in the trunk, which may be resident

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

// A part of a table of n-gram embeddings. Its rows follow those of the part before.
struct Shard {
  Matrix rows;
  Extents stored;
};

constexpr size_t kMaxNgram = 8;

// Starts to read the rows, and leaves them in `out` as they are stored. Only EmbedNgrams reads
// that.
struct HashNgrams {
  Value out;
  std::vector<Shard> table;
  NgramHash by;
  size_t state_offset;  // in a recurrent page, in floats
  void run(const Step& step) const;
};

struct EmbedNgrams {
  HashNgrams hashed;
  Value out;
  void run(const Step& step) const;
};

struct OutputRows {
  Value x, out;
  void run(const Step& step) const;
};

struct Scale {
  Value x, out;
  float factor;
  void run(const Step& step) const;
};

struct Add {
  Value a, b, out;
  void run(const Step& step) const;
};

struct MultiplyAdd {
  Value x, out;
  std::vector<float> factors, offsets;  // either may be empty
  void run(const Step& step) const;
};

struct Gate {
  Value x, gate, out;  // a narrower gate has one column for each head
  Gating gating;
  void run(const Step& step) const;
};

struct SoftCap {
  Value x, out;
  float cap;
  void run(const Step& step) const;
};

struct Split {
  Value x;
  std::vector<Value> outs;
  size_t heads;
  void run(const Step& step) const;
};

struct Join {
  std::vector<Value> parts;
  Value out;
  size_t heads;
  void run(const Step& step) const;
};

constexpr size_t kMaxStreams = FloatBlock::kValues;

struct HyperConnection {
  Value x, weights, out;
  size_t stream_width;
  void run(const Step& step) const;
};

struct MixStreams {
  Value x, gates, out;
  void run(const Step& step) const;
};

struct AddToStreams {
  Value x, added, weights, out;
  void run(const Step& step) const;
};

struct MatchStreams {
  Value x, keys, out;
  float least;
  void run(const Step& step) const;
};

struct Sinkhorn {
  Value x, out;
  size_t iterations;
  float epsilon;
  void run(const Step& step) const;
};

struct RmsNorm {
  Value x, out;
  size_t head_size;
  std::vector<float> weight;  // empty for ones; as long as a row if each head has its own
  float epsilon;
  bool is_centred = false;
  void run(const Step& step) const;
};

struct ClipNorm {
  Value x, out;
  size_t head_size;
  std::vector<float> factors;  // empty, or as long as a row
  float limit, growth;
  size_t grows_after;
  void run(const Step& step) const;
};

struct AttendResiduals {
  std::vector<Value> blocks;
  Value out;
  std::vector<float> query;
  float epsilon;
  bool norms_values;
  void run(const Step& step) const;
};

// One input times several matrices, with a result for each. Or, if the matrices are narrower than
// x, each head of x times its own matrix, side by side in one result.
struct Matmul {
  static constexpr Phase kPhase = kTrunkPhase;
  Value x;
  std::vector<Value> outs;
  std::vector<Tiled> weights;

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct Rotation {
  Value out;
  std::vector<float> frequencies;
  float amplitude = 1;
  size_t stride = 1;
  std::vector<size_t> axes =
      {};  // empty, or for each frequency which of the coordinates() it takes
  void run(const Step& step) const;
};

struct Rope {
  Value x, rotation, out;
  size_t head_size;
  bool pairs_neighbours;
  size_t start = 0;
  void run(const Step& step) const;
};

// The blocks of positions that each row attends to, besides its unfinished one.
struct BlockSelection {
  Value ids;
  size_t block_size;
};

// What each row adds to its heads' scores: a bias by distance, and a sink.
struct RelativeScores {
  Value profile_weights, sinks;
  std::vector<float> profiles;  // laid out as `DistanceProfiles` says
  size_t extent;
};

struct Attend {
  static constexpr Phase kPhase = kAttentionPhase;
  Value queries, keys, values, out;
  size_t head_size;
  float scale;
  std::optional<size_t> window;
  bool float32_kv;
  size_t page_offset;                            // bytes before this op's first head in every page
  std::vector<float> sinks = {};                 // empty, or one for each query head
  std::optional<BlockSelection> selection = {};  // never with a window
  std::optional<RelativeScores> relative = {};   // never with a selection
  bool is_read_only = false;  // another op fills the pages, and `keys` gives only a width

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct CacheLatent {
  static constexpr Phase kPhase = kAttentionPhase;
  Value x, out;
  size_t stride;
  std::optional<size_t> window;
  bool float32_kv;
  size_t page_offset;
  void run(const Step& step) const;
};

struct IndexerTopK {
  static constexpr Phase kPhase = kAttentionPhase;
  Value queries;
  std::optional<Value> weights;  // or else ones
  Value out;
  CacheLatent keys;
  size_t block_size = 1;  // over 1, it ranks the blocks of keys that precede the newest one
  std::optional<BlockSelection> candidates = {};  // it sees only these blocks, and the newest

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct AttendLatent {
  static constexpr Phase kPhase = kAttentionPhase;
  Value queries, out;
  std::vector<CacheLatent> sources;
  std::optional<Value> selection;  // from the last source
  float scale;
  std::vector<float> sinks;  // empty, or one for each head
  size_t block_size = 1;     // of the selection. A row also sees its unfinished block

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct CompressKv {
  static constexpr Phase kPhase = kAttentionPhase;
  Value values, scores, out;
  std::vector<float> biases;  // [stride][the scores' width]
  size_t state_offset;        // in a recurrent page, in floats
  void run(const Step& step) const;
};

struct CausalConv1d {
  static constexpr Phase kPhase = kAttentionPhase;
  Value x, out;
  std::vector<float> weights;  // [taps][width]
  size_t state_offset;         // in a recurrent page, in floats
  std::vector<float> biases = {};
  bool has_silu = true;
  std::optional<Value> tap_offsets = {};  // [head][taps], the first for the row itself
  void run(const Step& step) const;
};

struct TokenShift {
  static constexpr Phase kPhase = kAttentionPhase;
  Value x, out;
  size_t state_offset;  // in a recurrent page, in floats

  void run(const Step& step) const;
};

// Any `Recurrence` of kernels.h. A selective scan ignores `beta_scores`, and uses dt for beta. In
// Kimi Delta Attention, `dt_scores` holds the log decays of the key's channels.
struct LinearAttention {
  static constexpr Phase kPhase = kAttentionPhase;
  Value queries, keys, values, dt_scores, beta_scores, out;
  size_t key_size;
  std::vector<size_t> key_heads;  // this and the next two have an entry for each value head
  std::vector<float> log_decays, dt_biases;
  size_t state_offset;  // in a recurrent page, in floats
  Recurrence recurrence = Recurrence::kGatedDelta;
  void run(const Step& step) const;
};

enum class Scoring { kSoftmax, kSigmoid, kRootOfSoftplus };

// How experts are chosen from a router's scores: see graph/attributes.py. A vector may be empty.
struct Routing {
  Scoring scoring = Scoring::kSoftmax;
  std::vector<float> score_biases = {}, choice_biases = {};
  size_t groups = 1, kept_groups = 1;
  std::vector<uint16_t> table = {};  // [token][top]
};

struct Route {
  Value scores, picks, weights;
  std::vector<float> expert_scales;
  std::optional<size_t> layer;  // its number in the expert cache, which starts to read the picks
  Routing routing = {};
  bool normalizes = true;
  void run(const Step& step) const;
};

// The next layer's router, applied early so that its likely picks can be prefetched.
struct Prefetch {
  using Mixing = std::variant<Matmul, Scale, Gate, MixStreams>;

  RmsNorm norm;
  Matmul router;
  size_t top, layer;
  Routing routing = {};
  std::vector<Mixing> mixing = {};  // from normed residual streams to the router's input

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

// The float biases of an expert's matrix, which are read with it.
struct Biases {
  Matrix row;
  size_t plane;
};

struct Experts {
  static constexpr Phase kPhase = kExpertPhase;
  Value x, picks, weights, out;
  size_t layer, expert_count;  // the layer's Route has told the expert cache of the picks
  // Without a gate, `up` gates itself, or is twice as tall and has the gate in its even rows.
  std::optional<Matrix> gate;
  Matrix up, down;
  Gating gating;
  std::array<std::optional<Biases>, kParts> biases = {};
  std::array<std::vector<float>, kParts> factors = {};  // each empty, or with one for each expert

  // The matrix of one expert, given its number in the cache.
  Matrix matrix(Part part, const ExpertCache& cache, size_t expert) const {
    Matrix own = part == kGate ? *gate : (part == kUp ? up : down);
    if (!factors[part].empty()) own.factor = factors[part][expert - cache.first_expert(layer)];
    return own;
  }

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

using Op = std::variant<Embed, OutputRows, Scale, Add, MultiplyAdd, Gate, SoftCap, Split, Join,
                        ClipNorm, AttendResiduals, HyperConnection, Sinkhorn, RmsNorm, Matmul,
                        Rotation, Rope, Attend, CacheLatent, IndexerTopK, AttendLatent, CompressKv,
                        CausalConv1d, TokenShift, LinearAttention, Route, Prefetch, Experts,
                        HashNgrams, EmbedNgrams, MixStreams, AddToStreams, MatchStreams, ImageRows,
                        AttendPatches, MergePatches, ExactGelu>;

}  // namespace ouzel
