#include "gpu/drawing.h"

namespace ouzel::gpu {
namespace {

static_assert(kOddsBlock == Odds::kBlock);

size_t block_count(const Program& program) {
  return ceil_div(program.strides[kLogitArena], Odds::kBlock);
}

}  // namespace

Drawing::Drawing(const Driver& driver, Stream& compute, Launcher& launcher, const Program& program)
    : compute_(compute),
      launcher_(launcher),
      program_(program),
      masses_(driver, block_count(program) * sizeof(BlockMass)),
      numbers_(driver, size() * sizeof(float)) {}

size_t Drawing::ram_bytes(const Program& program) {
  return block_count(program) * (sizeof(BlockMass) + Odds::kBlock * sizeof(float));
}

std::optional<size_t> Drawing::draw(const Kernels& kernels, const Step& step, size_t row,
                                    const Filters& filters, uint64_t seed, uint64_t position) {
  if (row >= size_t(step.counts[kLogitArena])) throw std::invalid_argument("no such row of logits");
  kernels_ = &kernels, step_ = step;
  arguments_ = {};
  arguments_.values = step.arenas[kLogitArena] + row * size();
  arguments_.masses = masses_.there<BlockMass>(), arguments_.gathered = numbers_.there<float>();
  arguments_.scale = filters.scale(), arguments_.has_logits = true;
  launch(program_.drawing[0]);
  return ouzel::draw(*this, filters, seed, position);
}

void Drawing::launch(const Launch& launch) {
  launcher_.launch(launch, step_, {unsigned(launch.grid[0].times), 1, 1}, &arguments_);
}

std::span<const BlockMass> Drawing::weigh(float floor, bool gathers) {
  arguments_.floor = floor, arguments_.gathers = gathers;
  launch(program_.drawing[1]);
  arguments_.has_logits = false;
  compute_.finish();
  const std::span masses(masses_.here<const BlockMass>(), block_count(program_));
  compute_.downloaded_bytes += masses.size_bytes();
  return masses;
}

void Drawing::weigh(float floor, bool, std::span<Mass> blocks) {
  std::ranges::transform(weigh(floor, false), blocks.begin(),
                         [](BlockMass mass) { return Mass{mass.sum, mass.count}; });
}

std::span<float> Drawing::fetch(size_t first, size_t count) {
  compute_.download(numbers_.here(), Address(arguments_.values + first), count * sizeof(float));
  compute_.finish();
  return {numbers_.here<float>(), count};
}

std::span<const float> Drawing::block(size_t index) {
  return fetch(index * kBlock, std::min(kBlock, size() - index * kBlock));
}

// At least k odds reach the kth largest of the blocks' own largest, and few others do.
float Drawing::top_k_floor(size_t k) {
  std::vector<float> peaks;
  for (const BlockMass& mass : std::span(masses_.here<BlockMass>(), block_count(program_))) {
    if (mass.count > 0) peaks.push_back(mass.most);
  }
  if (k > peaks.size()) return ouzel::top_k_floor(*kernels_, fetch(0, size()), k);
  size_t count = 0;
  for (const BlockMass& mass : weigh(ranked(peaks, k - 1), true)) count += mass.count;
  compute_.downloaded_bytes += count * sizeof(float);
  return ranked({numbers_.here<float>(), count}, k - 1);
}

}  // namespace ouzel::gpu
