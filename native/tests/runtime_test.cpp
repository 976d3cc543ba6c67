#include "runtime/runtime.h"

#include <cmath>
#include <numeric>

#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kWidth = 64, kExperts = 6, kTop = 3, kVocabulary = 77, kTokens = 150;
constexpr size_t kWindow = 20;

// A model with every op, over a file of random weights.
struct Tiny {
  Tiny() {
    const auto value = [&](size_t width) {
      program.row_width += round_up(width, 16);
      return Value{Arena::kRows, program.row_width - round_up(width, 16), width};
    };
    const Value x = value(kWidth), normed = value(kWidth), queries = value(kWidth);
    const Value keys = value(32), angles = value(16), turned = value(kWidth), mixed = value(kWidth);
    const Value scores = value(kExperts), picks = value(kTop), weights = value(kTop);
    const Value routed = value(kWidth), scaled = value(kWidth), sum = value(kWidth);
    const Value smooth = value(kWidth), even = value(32), odd = value(32), heads = value(4);
    const Value linear = value(kWidth), near = value(kWidth);
    const Value pooled = value(32), ids = value(5), joined = value(kWidth), square = value(4);
    const Value head_weights = value(2);
    const CacheLatent recent = {keys, value(32), 1, kWindow, false, 1 << 14};
    const CacheLatent earlier = {pooled, value(32), 3, {}, false, 1 << 14};
    const Value last = {Arena::kOutputRows, 0, kWidth};
    const Matrix table = matrix("AFFINE8", kVocabulary), gate = matrix("Q4_0", kWidth);
    const Matrix up = matrix("AFFINE4", kWidth), down = matrix("Q5_1", kWidth);
    for (size_t i = 0; i < 2 * kExperts; ++i) {
      storage.experts.push_back({0, {place(gate), place(up), place(down)}});
    }
    program.ops = {
        Embed{x, table, place(table), {}},
        RmsNorm{x, normed, kWidth, std::vector<float>(kWidth, 0.1f), 1e-6f},
        Matmul{normed,
               {queries, keys, heads},
               {tiled("Q4_1", kWidth), tiled("AFFINE4", 32), tiled("F16", 4)}},
        Rotation{angles, std::vector<float>(8, 0.1f)},
        Rope{queries, angles, turned, 16, true},
        Attend{turned, keys, keys, mixed, 16, 0.25f, {}, false, 0},
        Attend{turned, keys, keys, near, 16, 0.25f, kWindow, false, 0},
        CausalConv1d{near, smooth, std::vector<float>(4 * kWidth, 0.1f), 0},
        SoftCap{smooth, smooth, 0.3f},
        Split{smooth, {even, odd}, 2},
        LinearAttention{even,
                        odd,
                        near,
                        heads,
                        heads,
                        linear,
                        16,
                        {0, 1, 0, 1},
                        std::vector(4, -0.1f),
                        std::vector(4, 0.f),
                        3 * kWidth},
        Gate{mixed, linear, mixed, {Activation::kSigmoid}},
        CompressKv{mixed, turned, pooled, std::vector<float>(3 * kWidth, 0.1f), 1 << 11},
        Split{heads, {head_weights, value(2)}, 1},
        recent,
        earlier,
        IndexerTopK{turned, head_weights, ids, earlier},
        AttendLatent{turned, near, {recent, earlier}, ids, 0.25f, {0, 1}},
        Join{{even, odd}, joined, 2},
        Sinkhorn{heads, square, 3, 0.01f},
        HyperConnection{joined, square, smooth, 32},
        MultiplyAdd{smooth, smooth, std::vector(kWidth, 0.5f), {}},
        Add{near, smooth, near},
        Matmul{near, {smooth}, {transposed("F16"), transposed("F16")}},
        Add{mixed, smooth, mixed},
        Matmul{mixed, {scores}, {tiled("BF16", kExperts)}},
        Route{scores, picks, weights, std::vector(kExperts, 0.5f), 0},
        Prefetch{{x, normed, kWidth, std::vector<float>(kWidth, 0.1f), 1e-6f},
                 {normed, {scores}, {}},
                 kTop,
                 1},
        Experts{mixed, picks, weights, routed, 0, kExperts, gate, up, down, {Activation::kGelu}},
        Matmul{routed, {scores}, {tiled("F16", kExperts)}},
        Route{scores, picks, weights, std::vector(kExperts, 0.5f), 1},
        Experts{mixed, picks, weights, routed, 1, kExperts, gate, up, down, {Activation::kSilu}},
        Scale{routed, scaled, 0.5f},
        Add{x, scaled, sum},
        OutputRows{sum, last},
        Matmul{last, {{Arena::kLogits, 0, kVocabulary}}, {tiled("F32", kVocabulary)}},
    };
    const auto prefetch = std::ranges::find_if(
        program.ops, [](const Op& op) { return std::holds_alternative<Prefetch>(op); });
    std::get<Prefetch>(*prefetch).router.weights = std::get<Matmul>(prefetch[2]).weights;
  }

  Matrix matrix(std::string_view type, size_t rows) const {
    const Groups groups = {type.starts_with("AFFINE") ? size_t{32} : 0, FloatType::kF16};
    return {&find_weight_type(kernels, type), rows, kWidth, groups};
  }

  Extents place(const Matrix& matrix) {
    Extents extents;
    for (size_t plane = 0; plane < 3 && matrix.row_bytes(plane) > 0; ++plane) {
      extents.push_back({0, file_bytes, matrix.rows * matrix.row_bytes(plane)});
      file_bytes += extents.back().bytes;
    }
    return extents;
  }

  Tiled tiled(std::string_view type, size_t rows) {
    const Tiled result = {matrix(type, rows), storage.tiles.size(), 32};
    for (size_t row = 0; row < rows; row += 32) {
      storage.tiles.push_back(place(matrix(type, std::min<size_t>(32, rows - row))));
    }
    return result;
  }

  // A square for half of a row.
  Tiled transposed(std::string_view type) {
    const Matrix square = {&find_weight_type(kernels, type), 32, 32, {}, &kernels};
    storage.tiles.push_back(place(square));
    return {square, storage.tiles.size() - 1, 32};
  }

  std::vector<float> logits(size_t threads, size_t chunk, size_t resident_tiles, size_t slots) {
    std::mt19937 random(5);
    const TemporaryFile file(random_weights(file_bytes, random));
    storage.paths_by_drive = {{file.path}, {file.path}};
    Runtime runtime(kernels, program, storage, 1 << 24, threads);
    std::vector<int64_t> pages(ceil_div(kTokens, kPagePositions));
    std::iota(pages.begin(), pages.end(), 0);
    for (size_t page : pages) {
      for (size_t kind = 0; kind < kPageKinds; ++kind) runtime.commit_page(kind, page);
    }

    std::vector<float> result(kTokens * kVocabulary);
    Watch watch = quiet_watch();
    for (size_t position = 0; position < kTokens; position += chunk) {
      const size_t rows = std::min(chunk, kTokens - position);
      const int64_t before = position / chunk % 2;
      Span span = {{},    position, rows,
                   pages, pages,    {{position, before}, {position + rows, 1 - before}}};
      for (size_t i = ceil_div(position, kPagePositions);
           (i + 1) * kPagePositions + kWindow <= position + rows; ++i) {
        span.window_pages[i] = kNoPage;
      }
      for (size_t i = 0; i < rows; ++i) span.tokens.push_back(random() % kVocabulary);
      runtime.arrange(program.activation_bytes(rows, rows), resident_tiles, {slots});
      runtime.run({span}, &result[position * kVocabulary], watch);
    }
    return result;
  }

  const Kernels& kernels = *available_kernels().front();
  Program program = {{}, 0, kWidth, kVocabulary};
  Storage storage = {{}, {}, 2, {}, {kExperts, kExperts}, {1 << 16, 1 << 16, 1 << 16}};
  size_t file_bytes = 3;
};

}  // namespace

TEST(logits_do_not_depend_on_threads_chunks_or_memory) {
  Tiny tiny;
  const auto expected = tiny.logits(1, kTokens, tiny.storage.tiles.size(), 2 * kExperts);
  CHECK(std::isfinite(expected.back()) && expected.back() != 0);
  CHECK(tiny.logits(4, kTokens, 0, 1) == expected);
  CHECK(tiny.logits(3, 1, 2, 2) == expected);
  CHECK(tiny.logits(2, 2, tiny.storage.tiles.size(), 7) == expected);  // with prefetch
  CHECK(tiny.logits(2, 33, 5, 4) == expected);
}

TEST(every_turn_of_a_loop_runs_once) {
  ThreadPool threads(4);
  Watch watch = quiet_watch();
  for (size_t count = 0; count < 500; ++count) {
    std::vector<int> runs(count);
    threads.for_each(count, watch, [&](size_t i) { ++runs[i]; });
    CHECK(runs == std::vector<int>(count, 1));
  }
}

TEST(a_watch_that_throws_stops_a_loop_and_the_pool_goes_on) {
  ThreadPool threads(3);
  Watch stopping([](double) { throw std::runtime_error("stop"); }), watch = quiet_watch();
  std::atomic<size_t> runs = 0;
  CHECK(throws<std::runtime_error>([&] {
    threads.for_each(100'000, stopping, [&](size_t) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      ++runs;
    });
  }));
  CHECK(runs < 50'000);
  runs = 0;
  threads.for_each(100, watch, [&](size_t) { ++runs; });
  CHECK(runs == 100);
}

}  // namespace ouzel::test
