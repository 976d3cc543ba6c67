// The ops of hyper-connections, in which the residual has several streams.
#include <cmath>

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
