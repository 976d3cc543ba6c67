// The ops that take each row by itself and need no weights from the store.
#include <cmath>
#include <cstring>

#include "runtime/ops.h"

namespace ouzel {

void OutputRows::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    std::memcpy(step.at(out, row), step.at(x, step.output_rows[row]), out.width * sizeof(float));
  });
}

void Scale::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const float* from = step.at(x, row);
    std::transform(from, from + x.width, step.at(out, row),
                   [by = factor](float v) { return v * by; });
  });
}

void Add::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const float* from = step.at(a, row);
    std::transform(from, from + a.width, step.at(b, row), step.at(out, row), std::plus());
  });
}

void Gate::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const float* from = step.at(x, row);
    if (gate.width > 1) {
      return step.kernels.gate(activation, step.at(gate, row), from, x.width, step.at(out, row));
    }
    float by = 1;
    step.kernels.gate(activation, step.at(gate, row), &by, 1, &by);
    std::transform(from, from + x.width, step.at(out, row), [by](float v) { return v * by; });
  });
}

void SoftCap::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    step.kernels.soft_cap(step.at(x, row), cap, x.width, step.at(out, row));
  });
}

void Deal::run(const Step& step) const {
  step.for_each_row(x, [&](size_t row) {
    for (size_t head = 0; head < even.width; head += head_size) {
      const float* from = step.at(x, row) + 2 * head;
      std::copy_n(from, head_size, step.at(even, row) + head);
      std::copy_n(from + head_size, head_size, step.at(odd, row) + head);
    }
  });
}

void RmsNorm::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    for (size_t head = 0; head < x.width; head += weight.size()) {
      step.kernels.rms_norm(step.at(x, row) + head, weight.data(), epsilon, weight.size(),
                            step.at(out, row) + head);
    }
  });
}

void Rotation::run(const Step& step) const {
  const size_t pairs = frequencies.size();
  step.for_each_row(out, [&](size_t row) {
    float* to = step.at(out, row);
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = float(step.rows[row].position) * frequencies[i];
      to[i] = std::cos(angle);
      to[pairs + i] = std::sin(angle);
    }
  });
}

void Rope::run(const Step& step) const {
  const size_t pairs = rotation.width / 2;
  step.for_each_row(out, [&](size_t row) {
    const float *cos = step.at(rotation, row), *sin = cos + pairs;
    for (size_t head = 0; head < x.width; head += head_size) {
      const float* __restrict from = step.at(x, row) + head;
      float* __restrict to = step.at(out, row) + head;
      std::copy(from + 2 * pairs, from + head_size, to + 2 * pairs);
      const auto turn = [&](size_t pair, size_t first, size_t second) {
        to[first] = from[first] * cos[pair] - from[second] * sin[pair];
        to[second] = from[second] * cos[pair] + from[first] * sin[pair];
      };
      if (pairs_neighbours) {
        for (size_t i = 0; i < pairs; ++i) turn(i, 2 * i, 2 * i + 1);
      } else {
        for (size_t i = 0; i < pairs; ++i) turn(i, i, pairs + i);
      }
    }
  });
}

}  // namespace ouzel
