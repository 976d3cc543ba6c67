// The stateless ops, which compute each row independently and read no weights from the store.
#include <cstring>
#include <numeric>

#include "kernels/elementary.h"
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

void MultiplyAdd::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const float* from = step.at(x, row);
    float* to = step.at(out, row);
    if (!factors.empty()) {
      std::transform(from, from + x.width, factors.begin(), to, std::multiplies());
      from = to;
    }
    if (!offsets.empty()) std::transform(from, from + x.width, offsets.begin(), to, std::plus());
  });
}

void Gate::run(const Step& step) const {
  const size_t head_size = x.width / gate.width;
  step.for_each_row(out, [&](size_t row) {
    const float *from = step.at(x, row), *gates = step.at(gate, row);
    float* to = step.at(out, row);
    if (head_size == 1) return step.kernels.gate(gating, gates, from, x.width, to);
    for (size_t head = 0; head < gate.width; ++head, from += head_size) {
      float by = 1;
      step.kernels.gate(gating, gates + head, &by, 1, &by);
      to = std::transform(from, from + head_size, to, [by](float v) { return v * by; });
    }
  });
}

void SoftCap::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    step.kernels.soft_cap(step.at(x, row), cap, x.width, step.at(out, row));
  });
}

void Split::run(const Step& step) const {
  step.for_each_row(x, [&](size_t row) {
    const float* from = step.at(x, row);
    for (size_t head = 0; head < heads; ++head) {
      for (Value out : outs) {
        const size_t size = out.width / heads;
        std::copy_n(from, size, step.at(out, row) + head * size);
        from += size;
      }
    }
  });
}

void Join::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    float* to = step.at(out, row);
    for (size_t head = 0; head < heads; ++head) {
      for (Value part : parts) {
        const size_t size = part.width / heads;
        to = std::copy_n(step.at(part, row) + head * size, size, to);
      }
    }
  });
}

void RmsNorm::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    for (size_t head = 0; head < x.width; head += head_size) {
      const float* from = step.at(x, row) + head;
      float* to = step.at(out, row) + head;
      if (is_centred) {
        const float mean = std::accumulate(from, from + head_size, 0.) / double(head_size);
        std::transform(from, from + head_size, to, [mean](float v) { return v - mean; });
        from = to;
      }
      const float* own = weight.empty() ? nullptr : &weight[head % weight.size()];
      step.kernels.rms_norm(from, own, epsilon, head_size, to);
    }
  });
}

void ClipNorm::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const double length = double(step.rows[row].position + 1) / double(grows_after);
    const float gain = length > 1 ? float(1 + growth * elementary::log(length)) : 1;
    for (size_t head = 0; head < x.width; head += head_size) {
      step.kernels.clip_norm(step.at(x, row) + head, factors.empty() ? nullptr : &factors[head],
                             limit, gain, head_size, step.at(out, row) + head);
    }
  });
}

void AttendResiduals::run(const Step& step) const {
  step.for_each_row(out, [&](size_t row) {
    const float* own[kMaxResidualBlocks];
    std::ranges::transform(blocks, own, [&](Value block) { return step.at(block, row); });
    const Residuals residuals = {own,          blocks.size(), out.width,
                                 query.data(), epsilon,       norms_values};
    step.kernels.attend_residuals(residuals, step.at(out, row));
  });
}

void Rotation::run(const Step& step) const {
  const size_t pairs = frequencies.size();
  step.for_each_row(out, [&](size_t row) {
    float* to = step.at(out, row);
    const size_t position = step.rows[row].position / stride * stride;
    const auto along = coordinates(step.sequences[step.rows[row].span].images, position);
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = float(axes.empty() ? position : along[axes[i]]) * frequencies[i];
      const auto [sine, cosine] = elementary::sin_cos(angle);
      to[i] = float(cosine) * amplitude;
      to[pairs + i] = float(sine) * amplitude;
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
      std::copy_n(from, start, to);
      std::copy(from + start + 2 * pairs, from + head_size, to + start + 2 * pairs);
      const auto turn = [&](size_t pair, size_t first, size_t second) {
        first += start, second += start;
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
