// The CPU's share of the experts that the GPU lacks. It computes them where they lie in RAM, while
// the GPU does the others. Both give the same bits, so the division may follow their speeds.
#pragma once

#include "gpu/launcher.h"
#include "gpu/tiers.h"

namespace ouzel::gpu {

class Sharing {
 public:
  Sharing(const Driver& driver, Stream& compute, Tiers& tiers, Launcher& launcher,
          const Program& program, const Kernels& kernels, size_t threads);

  static size_t ram_bytes(const Program& program);

  // Whether the next step should share. Call it once for each.
  bool is_worthwhile();
  // Tells a step's kernels where the CPU's inputs and results lie.
  void begin_step(Step& step);
  // The time that the CPU is expected to take for a pick of this layer, or 0 if it cannot.
  double pick_seconds(const Experts& op) const {
    return op.on_cpu ? op.weight_bytes * byte_seconds_ : 0;
  }
  // Computes the experts that the tiers left to the CPU, once the GPU has passed `exported`. It
  // launches the import of their results. `picks` has those of each expert of the layer.
  void compute(const Experts& op, const std::vector<std::vector<int>>& picks, Mark exported,
               const Frame& frame, Watch& watch);

 private:
  struct Pick {
    size_t expert, row;
  };

  void run(const ouzel::Experts& op, size_t rows, Watch& watch);

  Stream& compute_;
  Tiers& tiers_;
  Launcher& launcher_;
  const Kernels& kernels_;
  const size_t thread_count_, most_width_;
  std::optional<ThreadPool> threads_;  // started when they are first needed
  Mapped inputs_, results_, result_picks_;
  std::vector<Pick> picks_;
  std::vector<uint8_t> scratch_;
  double byte_seconds_;  // of weights, as a moving mean
};

}  // namespace ouzel::gpu
