// How long-running work reports its progress, and how it is cancelled.
#pragma once

#include <chrono>
#include <functional>

namespace ouzel {

class Watch {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPeriod{100};

  // `report` gets the share of the work that is done, once a period. It throws to stop the work.
  explicit Watch(std::function<void(double)> report) : report_(std::move(report)) {}

  void set_progress(double share) { share_ = share; }

  // Reports if that is due. Only the thread that started the work calls this.
  void check(Clock::time_point now = Clock::now()) {
    if (now < due_) return;
    report_(share_);
    due_ = Clock::now() + kPeriod;
  }

 private:
  std::function<void(double)> report_;
  Clock::time_point due_ = Clock::now() + kPeriod;
  double share_ = 0;
};

inline double seconds_since(Watch::Clock::time_point start) {
  return std::chrono::duration<double>(Watch::Clock::now() - start).count();
}

}  // namespace ouzel
