// The ops of hyper-connections, in which the residual has several streams.
#include <cmath>
#include <numeric>

#include "runtime/ops.h"

namespace ouzel {

void HyperConnection::run(const Step& step) const {
  const size_t inputs = x.width / stream_width, outputs = out.width / stream_width;
  step.for_each_row(out, [&](size_t row) {
    FloatBlock shares[kMaxStreams] = {};
    for (size_t i = 0; i < weights.width; ++i) {
      shares[i % outputs].values[i / outputs] = step.at(weights, row)[i];
    }
    const FloatRows streams = {FloatType::kF32, step.at<uint8_t>(x, row),
                               inputs,          stream_width * sizeof(float),
                               stream_width,    true};
    step.kernels.mix(streams, shares, outputs, step.at(out, row), stream_width);
  });
}

void MixStreams::run(const Step& step) const {
  constexpr size_t kColumns = 512;  // at a time, whose sums stay in the L1 cache
  const float share = 1 / float(x.width / out.width);
  step.for_each_row(out, [&](size_t row) {
    for (size_t column = 0; column < out.width; column += kColumns) {
      const size_t size = std::min(kColumns, out.width - column);
      float sums[kColumns] = {}, gated[kColumns];
      for (size_t at = column; at < x.width; at += out.width) {
        step.kernels.gate({Activation::kSigmoid}, step.at(gates, row) + at, step.at(x, row) + at,
                          size, gated);
        for (size_t i = 0; i < size; ++i) sums[i] += gated[i];
      }
      float* to = step.at(out, row) + column;
      for (size_t i = 0; i < size; ++i) to[i] = sums[i] * share;
    }
  });
}

void AddToStreams::run(const Step& step) const {
  const size_t width = added.width;
  step.for_each_row(out, [&](size_t row) {
    for (size_t stream = 0; stream < weights.width; ++stream) {
      const float* from = step.at(x, row) + stream * width;
      std::transform(from, from + width, step.at(added, row), step.at(out, row) + stream * width,
                     [by = step.at(weights, row)[stream]](float a, float b) { return a + by * b; });
    }
  });
}

void MatchStreams::run(const Step& step) const {
  constexpr size_t kSums = 16;  // in a fixed order, which vectors of any width can keep
  const size_t width = x.width / out.width;
  step.for_each_row(out, [&](size_t row) {
    for (size_t stream = 0; stream < out.width; ++stream) {
      const float *a = step.at(x, row) + stream * width, *b = step.at(keys, row) + stream * width;
      float sums[kSums] = {};
      for (size_t at = 0; at < width; at += kSums) {
        for (size_t i = 0; i < std::min(kSums, width - at); ++i) sums[i] += a[at + i] * b[at + i];
      }
      const float score = std::accumulate(sums, sums + kSums, 0.f) / std::sqrt(float(width));
      const float root = std::sqrt(std::max(std::abs(score), least));
      step.at(out, row)[stream] = score == 0 ? 0 : std::copysign(root, score);
    }
  });
}

void Sinkhorn::run(const Step& step) const {
  const size_t size = std::lround(std::sqrt(x.width));
  step.for_each_row(out, [&](size_t row) {
    float* matrix = step.at(out, row);
    const auto normalize = [&](size_t apart, size_t along, float added) {
      for (size_t line = 0; line < size; ++line) {
        float *values = matrix + line * apart, sum = 0;
        for (size_t i = 0; i < size; ++i) sum += values[i * along];
        for (size_t i = 0; i < size; ++i) values[i * along] /= sum + added;
      }
    };
    for (size_t at = 0; at < x.width; at += size) {
      step.kernels.odds(step.at(x, row) + at, 1, size, matrix + at);
    }
    normalize(size, 1, 0);
    for (size_t i = 0; i < x.width; ++i) matrix[i] += epsilon;
    for (size_t iteration = 0; iteration < iterations; ++iteration) {
      if (iteration > 0) normalize(size, 1, epsilon);
      normalize(1, size, epsilon);
    }
  });
}

}  // namespace ouzel
