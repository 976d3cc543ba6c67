#include "platform/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ouzel {
namespace {

#ifdef __APPLE__
bool set_direct(int descriptor, bool on) { return fcntl(descriptor, F_NOCACHE, int(on)) == 0; }
int open_direct(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 || set_direct(descriptor, true)) return descriptor;
  close(descriptor);
  return -1;
}
void stop_read_ahead(int descriptor) { fcntl(descriptor, F_RDAHEAD, 0); }
void drop_cached(int, uint64_t, size_t) {}
#else
bool set_direct(int descriptor, bool on) {
  return fcntl(descriptor, F_SETFL, on ? O_DIRECT : 0) == 0;
}
int open_direct(const char* path) { return open(path, O_RDONLY | O_CLOEXEC | O_DIRECT); }
void stop_read_ahead(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM); }
void drop_cached(int descriptor, uint64_t offset, size_t bytes) {
  constexpr size_t kFolioBytes = 2 << 20;  // the page cache drops only whole folios
  const uint64_t start = offset - offset % kFolioBytes;
  const uint64_t end = (offset + bytes + kFolioBytes - 1) / kFolioBytes * kFolioBytes;
  posix_fadvise(descriptor, start, end - start, POSIX_FADV_DONTNEED);
}
#endif

}  // namespace

File::File(std::string path)
    : path_(std::move(path)), descriptor_(open_direct(path_.c_str())), direct_(descriptor_ >= 0) {
  if (!direct_) descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail(std::generic_category().message(errno));
  stop_read_ahead(descriptor_);
}

File::~File() { close(descriptor_); }

void File::read(uint64_t offset, size_t bytes, uint8_t* out) {
  const size_t padded = (bytes + kReadAlignment - 1) / kReadAlignment * kReadAlignment;
  for (size_t done = 0; done < bytes;) {
    const bool was_direct = direct_;
    // After a short read, go back to a boundary, unless that would make no progress.
    const size_t from = was_direct ? done - done % kReadAlignment : done;
    const ssize_t got = pread(descriptor_, out + from, padded - from, offset + from);
    const int error = got < 0 ? errno : 0;
    if (got > 0 && !direct_) drop_cached(descriptor_, offset + from, got);

    if (got > 0 && from + got > done) {
      done = from + got;
    } else if (got == 0 || (got > 0 && lseek(descriptor_, 0, SEEK_END) < off_t(offset + bytes))) {
      fail("it has shrunk since it was opened");
    } else if (was_direct && (got > 0 || error == EINVAL || error == EOPNOTSUPP)) {
      fall_back();
    } else if (error != EINTR) {
      fail(std::generic_category().message(error));
    }
  }
}

void File::fall_back() {
  // In this order, no read can believe that it was buffered when it was direct.
  set_direct(descriptor_, false);
  direct_ = false;
}

void File::fail(const std::string& cause) const {
  throw ReadFailure("cannot read " + path_ + ": " + cause + "; check the file and its drive");
}

}  // namespace ouzel
