#include "platform/posix/posix.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <new>
#include <system_error>

namespace ouzel::system {
namespace {

[[noreturn]] void fail(int error) {
  if (error == EMFILE) throw TooManyFiles();
  throw std::runtime_error(std::generic_category().message(error));
}

// A release can have more shards than a process may open by default, which is 256 on macOS. The
// soft limit is kept at twice what is open, so that the rest of the process has room too.
void leave_room_above(int descriptor) {
  const rlim_t wanted = 2 * rlim_t(descriptor);
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Descriptor final : public Handle {
 public:
  explicit Descriptor(const char* path)
      : descriptor_(open_direct(path)), direct_(descriptor_ >= 0) {
    if (!direct_) descriptor_ = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail(errno);
    leave_room_above(descriptor_);
    stop_read_ahead(descriptor_);
  }

  ~Descriptor() override { close(descriptor_); }

  uint64_t size() const override {
    struct stat status;
    if (fstat(descriptor_, &status) != 0) fail(errno);
    return status.st_size;
  }

  Result read(uint64_t offset, size_t bytes, uint8_t* out) override {
    const bool was_direct = direct_;
    const ssize_t got = pread(descriptor_, out, bytes, offset);
    if (got > 0 && !direct_) drop_cached(descriptor_, offset, got);
    if (got >= 0) return {Outcome::kRead, size_t(got)};
    if (errno == EINTR) return {Outcome::kInterrupted};
    if (was_direct && (errno == EINVAL || errno == EOPNOTSUPP)) return {Outcome::kDirectRefused};
    fail(errno);
  }

  bool is_direct() const override { return direct_; }

  void fall_back() override {
    // In this order, no read can believe that it was buffered when it was direct.
    stop_direct(descriptor_);
    direct_ = false;
  }

  void make_cold() override { system::make_cold(descriptor_); }

 private:
  int descriptor_;
  std::atomic<bool> direct_;
};

void* run_body(void* body) noexcept {
  (*static_cast<std::function<void()>*>(body))();
  return nullptr;
}

}  // namespace

std::unique_ptr<Handle> open_file(const std::filesystem::path& path) {
  return std::make_unique<Descriptor>(path.c_str());
}

std::string to_utf8(const std::filesystem::path& path) { return path.native(); }

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

void* reserve(size_t bytes, bool huge_pages) {
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  advise_reserved(start, bytes, huge_pages);
  return start;
}

void release(void* start, size_t bytes) { munmap(start, bytes); }

void commit(void* start, size_t bytes) {
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  advise_committed(start);
}

void* start_thread(std::function<void()>& body, size_t stack_bytes) {
  auto thread = std::make_unique<pthread_t>();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const int error = pthread_create(thread.get(), &attributes, run_body, &body);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  return thread.release();
}

void join_thread(void* thread) {
  const std::unique_ptr<pthread_t> owned(static_cast<pthread_t*>(thread));
  pthread_join(*owned, nullptr);
}

}  // namespace ouzel::system
