// Sampling from logits that stay on the GPU. The host runs the usual draw, and kernels give it the
// sums of blocks of odds, with the CPU's bits. So only those sums and a block or two cross PCIe.
#pragma once

#include "gpu/launcher.h"
#include "runtime/draw.h"

namespace ouzel::gpu {

class Drawing final : Odds {
 public:
  Drawing(const Driver& driver, Stream& compute, Launcher& launcher, const Program& program);

  static size_t ram_bytes(const Program& program);

  // Like ouzel::draw, for a row of the logits that `step` has left.
  std::optional<size_t> draw(const Kernels& kernels, const Step& step, size_t row,
                             const Filters& filters, uint64_t seed, uint64_t position);

 private:
  size_t size() const override { return program_.strides[kLogitArena]; }
  void weigh(float floor, bool rises, std::span<Mass> blocks) override;
  std::span<const float> block(size_t index) override;
  float top_k_floor(size_t k) override;

  void launch(const Launch& launch);
  std::span<const BlockMass> weigh(float floor, bool gathers);
  std::span<float> fetch(size_t first, size_t count);

  Stream& compute_;
  Launcher& launcher_;
  const Program& program_;
  Mapped masses_, numbers_;
  const Kernels* kernels_ = nullptr;
  Step step_ = {};
  Draw arguments_ = {};
};

}  // namespace ouzel::gpu
