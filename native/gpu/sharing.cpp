#include "gpu/sharing.h"

#include "runtime/ops/experts.h"

namespace ouzel::gpu {
namespace {

// Threads stay awake from one layer to the next, as waking them takes longer than an expert.
constexpr std::chrono::milliseconds kSpinTime{3};
constexpr double kFirstByteSeconds = 1 / 4e9;  // of one thread, until it has been measured
constexpr double kMeanRate = 0.05, kMostSurprise = 2;
// A CPU that is so many times slower than the link gains less than its spinning threads cost. It is
// tried again after some steps, in case it was only busy.
constexpr double kMostSlowness = 1.25, kHopeRate = 0.001;

size_t most_width(const Program& program) {
  return program.most<Experts>(
      [](const Experts& op) { return op.on_cpu ? op.on_cpu->x.width : 0; });
}

size_t most_picks(const Program& program) {
  return kFewRows * program.most<Experts>([](const Experts& op) { return op.top; });
}

struct Buffers {
  Buffers(Scratch& scratch, const ouzel::Experts& op, size_t rows, size_t picks)
      : gate_input(scratch, op.gate.value_or(op.up), rows),
        up_input(scratch, op.up, rows),
        hidden(scratch, op.down, picks) {}

  const Panels& input(Part part) const {
    return part == kGate ? gate_input : part == kUp ? up_input : hidden;
  }

  Panels gate_input, up_input, hidden;  // each row, or each pick, is a panel of its own
};

size_t scratch_bytes(const Program& program) {
  return program.most<Experts>([](const Experts& op) {
    return op.on_cpu ? measure<Buffers>(*op.on_cpu, kFewRows, kFewRows * op.top) : 0;
  });
}

}  // namespace

Sharing::Sharing(const Driver& driver, Stream& compute, Tiers& tiers, Launcher& launcher,
                 const Program& program, const Kernels& kernels, size_t threads)
    : compute_(compute),
      tiers_(tiers),
      launcher_(launcher),
      kernels_(kernels),
      thread_count_(std::max<size_t>(threads, 1)),
      most_width_(most_width(program)),
      inputs_(driver, kFewRows * most_width_ * sizeof(float)),
      results_(driver, most_picks(program) * most_width_ * sizeof(float)),
      result_picks_(driver, most_picks(program) * sizeof(int)),
      scratch_(scratch_bytes(program)),
      byte_seconds_(kFirstByteSeconds / thread_count_) {}

size_t Sharing::ram_bytes(const Program& program) {
  const size_t rows = kFewRows + most_picks(program);
  return rows * most_width(program) * sizeof(float) + scratch_bytes(program);
}

void Sharing::begin_step(Step& step) {
  step.exported = inputs_.there<float>();
  step.imported = results_.there<float>(), step.imported_picks = result_picks_.there<int>();
}

bool Sharing::is_worthwhile() {
  const double most_seconds = kMostSlowness * tiers_.link_byte_seconds();
  if (byte_seconds_ > most_seconds) byte_seconds_ *= 1 - kHopeRate;
  return most_width_ > 0 && byte_seconds_ <= most_seconds;
}

void Sharing::compute(const Experts& op, const std::vector<std::vector<int>>& picks, Mark exported,
                      const Frame& frame, Watch& watch) {
  picks_.clear();
  for (size_t expert : tiers_.for_cpu()) {
    for (int pick : picks[expert - tiers_.ram().first_expert(op.layer)]) {
      result_picks_.here<int>()[picks_.size()] = pick;
      picks_.push_back({expert, pick / op.top});
    }
  }
  if (!threads_) threads_.emplace(thread_count_, kSpinTime);
  compute_.wait(exported);

  const auto began = Watch::Clock::now();
  run(*op.on_cpu, frame.counts[op.rows], watch);
  const double byte_seconds = seconds_since(began) / (picks_.size() * op.weight_bytes);
  byte_seconds_ +=
      kMeanRate * (std::min(byte_seconds, kMostSurprise * byte_seconds_) - byte_seconds_);

  launcher_.launch(op.importing, frame.step, {unsigned(picks_.size()), 1, 1});
  compute_.uploaded_bytes += picks_.size() * op.on_cpu->out.width * sizeof(float);
}

void Sharing::run(const ouzel::Experts& op, size_t rows, Watch& watch) {
  Scratch scratch(scratch_.data());
  const Buffers buffers(scratch, op, rows, picks_.size());
  for (size_t row = 0; row < rows; ++row) {
    const auto x = [&](size_t) { return inputs_.here<float>() + row * op.x.width; };
    if (op.gate) buffers.gate_input.pack({row, 1}, 0, op.x.width, x);
    buffers.up_input.pack({row, 1}, 0, op.x.width, x);
  }

  ExpertCache& cache = tiers_.ram();
  const auto multiply = [&](size_t pick, Part part, RowRange outputs, float* out) {
    const auto [expert, row] = picks_[pick];
    const Planes planes = cache.data(expert, part);
    buffers.input(part).multiply({part == kDown ? pick : row, 1}, op.matrix(part, cache, expert),
                                 planes, false, outputs, out, outputs.count);
    add_biases(op, part, planes, outputs, 1, out, outputs.count);
  };
  // Calls body(pick, some outputs) for all picks and outputs.
  const auto share = [&](size_t outputs, const auto& body) {
    const size_t turns = ceil_div(outputs, kTurnRows);
    threads_->for_each_run(picks_.size() * turns, watch, [&](size_t turn, size_t most) {
      const RowRange run = run_of(outputs, {0, 1}, kTurnRows, turn % turns, most);
      body(turn / turns, run);
      return ceil_div(run.count, kTurnRows);
    });
  };

  share(op.down.inputs(), [&](size_t pick, RowRange run) {
    alignas(64) float gate[kRunResults], up[2 * kRunResults];
    if (op.up.outputs() > op.down.inputs()) {
      multiply(pick, kUp, {2 * run.first, 2 * run.count}, up);
      for (size_t i = 0; i < run.count; ++i) gate[i] = up[2 * i], up[i] = up[2 * i + 1];
    } else {
      multiply(pick, kUp, run, up);
      op.gate ? multiply(pick, kGate, run, gate) : void(std::copy_n(up, run.count, gate));
    }
    kernels_.gate(op.gating, gate, up, run.count, gate);
    buffers.hidden.pack({pick, 1}, run.first, run.count, [&](size_t) { return gate; });
  });
  share(op.out.width, [&](size_t pick, RowRange run) {
    multiply(pick, kDown, run, results_.here<float>() + pick * op.out.width + run.first);
  });
}

}  // namespace ouzel::gpu
