#include "offload/offload.h"

#include <cmath>

namespace ouzel::offload {
namespace {

constexpr double kFewestMultiplications = 100e6;  // as a launch and its wait take about 200 µs
constexpr size_t kFewestSharers = 12;             // with fewer, the CPU is bound by reading

}  // namespace

bool Job::resume() {
  if (!handle_.done()) handle_.resume();
  if (handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
  return !handle_.done();
}

Offload::Offload(std::shared_ptr<Gpu> gpu, Settings settings, Codebooks codebooks)
    : settings_(settings), codebooks_(std::move(codebooks)), held_(new Held{std::move(gpu)}) {
  for (size_t i = 0; i < kLanes; ++i) {
    held_->lanes.emplace_back(*held_->gpu, i, settings_, held_->slabs, counts_);
  }
}

Offload::~Offload() {
  if (is_hung()) (void)held_.release();
}

void Offload::add_kernel(Kernel kernel, std::string_view code) {
  held_->gpu->compile(kernel, code);
  for (Lane& lane : held_->lanes) lane.warm_up(kernel);
}

void Offload::run(const std::function<Job(Lane&)>& make_job) {
  if (is_hung()) throw Failure("it did not answer");
  std::vector<Job> jobs;
  for (Lane& lane : held_->lanes) jobs.push_back(make_job(lane));
  try {
    for (bool has_more = true; std::exchange(has_more, false);) {
      for (Job& job : jobs) has_more |= job.resume();
    }
  } catch (...) {
    for (Lane& lane : held_->lanes) lane.abandon();
    throw;
  }
}

bool Offload::repays_launch(double multiplications) const {
  return settings_.is_alone || multiplications >= kFewestMultiplications;
}

bool Offload::repays_copy(size_t sharers) const {
  return settings_.is_alone || sharers >= kFewestSharers;
}

void Offload::compare(const float* gpu, const float* cpu, size_t count, const char* work) {
  const auto is_same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (std::equal(gpu, gpu + count, cpu, is_same)) return;
  throw Difference(std::string("its result for ") + work + " differs from the CPU's");
}

void Offload::release(Slab memory) {
  if (!is_hung()) held_->slabs.release(memory);
}

bool Offload::is_hung() const { return std::ranges::any_of(held_->lanes, &Lane::is_hung); }

}  // namespace ouzel::offload
