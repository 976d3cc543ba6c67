// The calls that the code for macOS makes, against stand-ins. The linker wraps Linux's own.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "platform/region.h"
#include "platform/system.h"
#include "runtime/bandwidth.h"
#include "runtime/thread_pool.h"
#include "tests/check.h"

namespace {

using Bytes = std::vector<uint8_t>;

thread_local qos_class_t quality = QOS_CLASS_DEFAULT;
std::atomic<size_t> plain_switches, depressing_yields;
bool is_local = true;
std::vector<Bytes> invalidated, marked_reusable;  // the contents of each range, at that moment

Bytes contents(void* start, size_t bytes) {
  return {static_cast<uint8_t*>(start), static_cast<uint8_t*>(start) + bytes};
}

}  // namespace

int minherit(void*, size_t, int) { return 0; }
qos_class_t qos_class_self() { return quality; }
int pthread_set_qos_class_self_np(qos_class_t wanted, int) { return quality = wanted, 0; }

int thread_switch(unsigned, int option, unsigned) {
  return ++(option == SWITCH_OPTION_NONE ? plain_switches : depressing_yields), 0;
}

extern "C" {
int __wrap_sched_yield() { return ++depressing_yields, 0; }
int __wrap_fcntl(int, int request, ...) { return request == F_NOCACHE ? 0 : -1; }
int __wrap_fstatfs(int, struct statfs* volume) { return volume->f_flags = is_local * MNT_LOCAL, 0; }

int __wrap_msync(void* start, size_t bytes, int flags) {
  if (flags & MS_INVALIDATE) invalidated.push_back(contents(start, bytes));
  return 0;
}

int __wrap_madvise(void* start, size_t bytes, int advice) {
  if (advice == MADV_FREE_REUSABLE) marked_reusable.push_back(contents(start, bytes));
  return 0;
}
}

namespace ouzel::test {
namespace {

TemporaryFile random_file(size_t bytes) {
  std::mt19937 random(bytes);
  return TemporaryFile(random_weights(bytes, random));
}

// The qualities of service in which a loop's caller and its worker run.
std::pair<qos_class_t, qos_class_t> qualities_in_a_loop(qos_class_t callers) {
  std::pair<qos_class_t, qos_class_t> found;
  std::thread([&] {
    quality = callers;
    const auto caller = std::this_thread::get_id();
    std::atomic<size_t> begun = 0;
    Watch watch([](double) {});
    ThreadPool(2).for_each(2, watch, [&](size_t) {
      const bool is_caller = std::this_thread::get_id() == caller;
      (is_caller ? found.first : found.second) = quality;
      for (++begun; begun < 2;) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (!is_caller) std::this_thread::sleep_for(std::chrono::milliseconds(20));  // is waited for
    });
  }).join();
  return found;
}

TEST(a_caller_runs_like_the_workers_unless_it_has_chosen_its_quality) {
  constexpr auto kOurs = QOS_CLASS_USER_INITIATED;
  CHECK(qualities_in_a_loop(QOS_CLASS_DEFAULT) == std::pair(kOurs, kOurs));
  for (const auto chosen : {QOS_CLASS_UTILITY, QOS_CLASS_USER_INTERACTIVE}) {
    CHECK(qualities_in_a_loop(chosen) == std::pair(chosen, kOurs));
  }
}

TEST(a_thread_that_waits_keeps_its_priority) {
  plain_switches = 0;
  qualities_in_a_loop(QOS_CLASS_DEFAULT);
  CHECK(plain_switches > 0 && depressing_yields == 0);
}

TEST(a_drive_is_measured_from_cold_but_a_file_on_a_server_is_never_mapped) {
  const TemporaryFile first = random_file(100'001), second = random_file(33);
  Watch watch([](double) {});
  for (const bool local : {false, true}) {
    is_local = local;
    invalidated.clear();
    disk_bandwidth({{first.path}, {second.path}}, 0.001, watch);
    CHECK(invalidated ==
          (local ? std::vector<Bytes>{first.contents, second.contents} : std::vector<Bytes>{}));
  }
}

TEST(a_buffered_read_is_dropped_from_its_first_page_on) {
  const size_t page = system::page_bytes();
  const TemporaryFile source = random_file(3 * page);
  const auto handle = system::open_file(source.path);
  uint8_t out[33];
  invalidated.clear();
  handle->read(0, sizeof out, out);
  handle->fall_back();
  handle->read(2 * page - 1, sizeof out, out);
  const auto begin = source.contents.begin();
  CHECK(invalidated == std::vector<Bytes>{Bytes(begin + page, begin + 2 * page + 32)});
}

TEST(a_commit_is_touched_at_once_and_marked_reusable_before_it_is_unmapped) {
  const size_t page = system::page_bytes();
  Region region(3 * page, false);
  region.commit(page, 2 * page);
  uint8_t resident[3];
  CHECK(mincore(region.data(), 3 * page, resident) == 0);
  CHECK(contents(resident, 3) == Bytes({0, 1, 0}));

  std::fill_n(region.data() + page, 2 * page, 7);
  marked_reusable.clear();
  region.decommit(2 * page, page);
  CHECK(marked_reusable == std::vector<Bytes>{Bytes(page, 7)});
}

}  // namespace
}  // namespace ouzel::test
