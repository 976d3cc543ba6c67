#include "offload/lane.h"

#include <cstring>
#include <utility>

namespace ouzel::offload {
namespace {

constexpr size_t kCopiedBytes = 256 << 10;     // by one turn of a loop
constexpr size_t kSpareBytes = 64 << 10;       // past the capacity: for aligning the last few parts
constexpr double kCoreMultiplications = 50e9;  // in a second, roughly

}  // namespace

Lane::Lane(Gpu& gpu, size_t index, const Settings& settings, Slabs& slabs, Counts& counts)
    : gpu_(gpu),
      index_(index),
      settings_(settings),
      slabs_(slabs),
      counts_(counts),
      region_(round_up(settings.lane_bytes, kSpareBytes) + kSpareBytes, true) {
  region_.resize(round_up(settings.lane_bytes, kSpareBytes) + kSpareBytes);
  std::memset(region_.data(), 0, region_.size());  // so that the process's size includes it
  staging_ = gpu.wrap({region_.data(), region_.size()});
  if (settings.has_mirrors) mirror_ = gpu.allocate(region_.size());
  batch_.staging = staging_.get(), batch_.mirror = mirror_.get();
  clear();
}

uint64_t Lane::mirrored(const void* data) const {
  return (mirror_ ? mirror_ : staging_)->address + offset_of(data);
}

uint64_t Lane::upload(const void* data, size_t bytes) {
  const size_t offset = offset_of(data);
  auto& uploads = batch_.uploads;
  if (mirror_ && bytes > 0) {
    const size_t end = uploads.empty() ? SIZE_MAX : uploads.back().offset + uploads.back().bytes;
    if (end <= offset && offset - end < kPadding) {
      uploads.back().bytes += offset - end + bytes;
    } else {
      uploads.push_back({offset, bytes});
    }
    counts_.uploaded_bytes += bytes;
  }
  return mirrored(data);
}

void Lane::copy(void* to, const void* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kCopiedBytes) {
    copies_.push_back({static_cast<uint8_t*>(to) + at, static_cast<const uint8_t*>(from) + at,
                       std::min(kCopiedBytes, bytes - at)});
  }
}

uint64_t Lane::share(const uint8_t* data, size_t bytes, Slab slab) {
  if (const Slabs::Wrapped* wrapped = mirror_ || slab.empty() ? nullptr : slabs_.wrap(slab)) {
    const Buffer* buffer = wrapped->buffer.get();
    if (std::ranges::count(batch_.slabs, buffer) == 0) batch_.slabs.push_back(buffer);
    return wrapped->address(data);
  }
  uint8_t* staged = memory.take<uint8_t>(bytes);
  copy(staged, data, bytes);
  return upload(staged, bytes);
}

void Lane::set_marks(size_t tasks) {
  marks_ = {memory.take<SharedMark>(tasks), tasks};
  if (memory.used_bytes() + kOverreadBytes > region_.size()) {
    throw std::logic_error("a batch outgrew its lane");
  }
  for (SharedMark& mark : marks_) mark.is_claimed = 0, mark.progress = kWaiting;
}

void Lane::run_copies(const Step& step) {
  step.for_each(copies_.size(),
                [&](size_t i) { std::memcpy(copies_[i].to, copies_[i].from, copies_[i].bytes); });
  copies_.clear();
}

void Lane::submit(Kernel kernel, uint64_t table) {
  batch_.kernel = kernel, batch_.tasks = uint32_t(marks_.size());
  batch_.launch = {table, shared(marks_.data())};
  if (!marks_.empty()) gpu_.submit(index_, batch_);
  is_running_ = !marks_.empty(), submitted_ = Watch::Clock::now();
  batch_.uploads.clear(), batch_.slabs.clear();
}

void Lane::warm_up(Kernel kernel) {
  clear();
  set_marks(1);
  marks_[0].is_claimed = 1;
  submit(kernel, upload(region_.data(), sizeof(Mark)));
  if (!wait(settings_.patience_seconds)) throw Failure("it did not answer");
}

bool Lane::wait(double seconds) {
  if (!std::exchange(is_running_, false)) return true;
  const auto began = Watch::Clock::now();
  is_running_ = !gpu_.wait(index_, seconds);
  counts_.waited_seconds += seconds_since(began);
  return !is_running_;
}

// The GPU may have begun a task without our seeing it yet. Both then write the same bits.
void Lane::claim_tasks(const Step& step, const std::function<void(size_t)>& on_cpu) {
  std::atomic<size_t> end = marks_.size();
  std::atomic<bool> has_met = false;
  step.for_each(marks_.size(), [&](size_t) {
    if (has_met) return;
    const size_t task = --end;
    if (marks_[task].progress != kWaiting) return void(has_met = true);
    marks_[task].is_claimed = 1;
    on_cpu(task);
  });
}

void Lane::finish(const Step& step, double multiplications,
                  const std::function<void(size_t)>& on_cpu) {
  const double brief_seconds = std::chrono::duration<double>(Watch::kPeriod).count();
  const double task_seconds = multiplications / kCoreMultiplications;
  if (!settings_.is_alone && task_seconds < brief_seconds && !wait(task_seconds)) {
    claim_tasks(step, on_cpu);
  }
  // Patience is counted in waits, as the process may have been suspended since the launch.
  for (double waited = 0; !wait(brief_seconds); waited += brief_seconds) {
    if (waited >= settings_.patience_seconds) throw Failure("it did not answer");
    step.watch.check();
  }

  std::vector<size_t> declined;
  for (size_t task = 0; task < marks_.size(); ++task) {
    if (marks_[task].progress == kDeclined) {
      declined.push_back(task);
    } else if (marks_[task].is_claimed) {
      ++counts_.claimed_tasks;
    } else if (marks_[task].progress == kDone) {
      ++counts_.gpu_tasks;
    } else {
      throw Failure("it dropped some of its work");
    }
  }
  counts_.declined_tasks += declined.size();
  step.for_each(declined.size(), [&](size_t i) { on_cpu(declined[i]); });
}

void Lane::abandon() noexcept {
  copies_.clear(), batch_.uploads.clear(), batch_.slabs.clear();
  if (!is_running_) return;
  for (SharedMark& mark : marks_) mark.is_claimed = 1;
  try {
    wait(std::max(0., settings_.patience_seconds - seconds_since(submitted_)));
  } catch (const Failure&) {  // the next launch will report it
  }
}

}  // namespace ouzel::offload
