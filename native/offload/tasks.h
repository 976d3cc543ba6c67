// What the host tells the GPU's kernels. Both C++ and Slang include this, so it holds only plain
// numbers, and GPU addresses as uint64_t. A threadgroup does one task.

static const uint32_t kGroupThreads = 256;
static const uint32_t kTaskOutputs = 64;  // of a product: rows of weights, for a panel's rows
static const uint32_t kTaskQueries = 32;  // of attention

// The arguments of every kernel.
struct Launch {
  uint64_t tasks;
  uint64_t marks;  // a Mark for each task, in memory that the CPU sees too
};

static const uint32_t kWaiting = 0, kBegun = 1, kDone = 2;
static const uint32_t kDeclined = 3;  // it has numbers that a GPU may round otherwise: safety.slang

// Each side writes one of the words. The GPU skips a task that it finds claimed.
struct Mark {
  uint32_t is_claimed;  // by the CPU
  uint32_t progress;    // of the GPU
};

// clang-format off
#define OUZEL_GPU_TYPES(X) \
  X(Q8_0) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) \
  X(IQ4_NL) X(IQ4_XS) X(MXFP4) X(IQ3_XXS) X(IQ3_S) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ1_S) X(IQ1_M) \
  X(AFFINE4) X(AFFINE8) X(FP4) X(Q2_0) X(NVFP4) X(FP4_16) \
  X(AFFINE2) X(AFFINE3) X(AFFINE5) X(AFFINE6)
// clang-format on

#define OUZEL_ENUMERATOR(name) name,
enum class GpuType : uint32_t { OUZEL_GPU_TYPES(OUZEL_ENUMERATOR) };

// A panel of Int8Block times some rows of weights. The fields follow WeightRows in kernels.h.
struct ProductTask {
  uint64_t weights, scales, offsets;
  uint64_t codebook;  // signed bytes, [code][its weights]
  uint64_t panel;
  uint64_t out;  // [rows][out_stride], with room for a multiple of four outputs
  uint32_t type;
  uint32_t rows, outputs, blocks, out_stride;
  uint32_t row_bytes;
  uint32_t banded_outputs;  // how many of the rows of weights are interleaved
  uint32_t scale_type;      // a FloatType
  uint32_t group_blocks, group_row_shift, skipped_rows, plane_row_bytes;
};

// The online softmax of one query.
struct Softmax {
  float totals[16];  // a WideSum. Latent attention has only the first
  float reference;
};

// Some queries meet some positions, of all that they will. Sizes are padded to multiples of 32.
struct AttentionTask {
  uint64_t queries;  // [count][key_size]
  // One head's part of each page from `first` on. For latent attention: entries, [][key_size].
  uint64_t cache;
  uint64_t indices;    // for latent attention: the entry of each position
  uint64_t softmaxes;  // [count]
  uint64_t sums;       // [count][value_size], not yet divided by the totals
  uint64_t out;        // where the sums go in the end, which may be the same place
  uint32_t count, key_size, value_size;
  uint32_t first, end;  // positions. The first starts a page
  uint32_t is_fresh;    // the softmaxes and the sums are yet to be set
  uint32_t has_halves;  // the pages are of float16
  // Query i is at position + (skipped + i) / group, and sees `window` positions.
  uint32_t position, skipped, group, window;
  float scale;
};
