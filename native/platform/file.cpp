#include "platform/file.h"

#include <algorithm>

#include "platform/system.h"

namespace ouzel {
namespace {

constexpr size_t kLargestCallBytes = 1 << 30;  // macOS and Windows count a read's bytes in 32 bits
constexpr size_t kLargestBufferedBytes = 512 << 10;  // which are in the page cache for a moment

void read_whole(system::Handle& handle, uint64_t offset, size_t bytes, uint8_t* out) {
  using enum system::Handle::Outcome;
  const size_t padded = (bytes + kReadAlignment - 1) / kReadAlignment * kReadAlignment;
  for (size_t done = 0; done < bytes;) {
    const bool was_direct = handle.is_direct();
    // After a short read, go back to a boundary, unless that would make no progress.
    const size_t from = was_direct ? done - done % kReadAlignment : done;
    const size_t most = was_direct ? kLargestCallBytes : kLargestBufferedBytes;
    const auto [outcome, got] =
        handle.read(offset + from, std::min(padded - from, most), out + from);
    if (outcome == kInterrupted) continue;

    if (from + got > done) {
      done = from + got;
    } else if (outcome == kRead && (got == 0 || handle.size() < offset + bytes)) {
      throw std::runtime_error("it has shrunk since it was opened");
    } else {
      handle.fall_back();
    }
  }
}

}  // namespace

File::File(const std::filesystem::path& path) : name_(system::to_utf8(path)) {
  try {
    handle_ = system::open_file(path);
  } catch (const system::TooManyFiles& cause) {
    throw ReadFailure("cannot read " + name_ + ": " + cause.what() + "; raise `ulimit -n`");
  } catch (const std::runtime_error& cause) {
    fail(cause);
  }
}

File::~File() = default;

void File::read(uint64_t offset, size_t bytes, uint8_t* out) {
  try {
    read_whole(*handle_, offset, bytes, out);
  } catch (const std::runtime_error& cause) {
    fail(cause);
  }
}

uint64_t File::size() const {
  try {
    return handle_->size();
  } catch (const std::runtime_error& cause) {
    fail(cause);
  }
}

bool File::is_direct() const { return handle_->is_direct(); }

void File::make_cold() { handle_->make_cold(); }

void File::fail(const std::runtime_error& cause) const {
  throw ReadFailure("cannot read " + name_ + ": " + cause.what() +
                    "; check the file and its drive");
}

}  // namespace ouzel
