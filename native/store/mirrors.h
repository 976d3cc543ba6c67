// The model's files, and their mirrors: identical copies on other drives, which share the reads.
//
// Comparing a whole mirror would take minutes. So a block is compared the first time that it is
// read from a mirror, and no byte of a mirror is used before it is known to equal the model's.
#pragma once

#include <deque>
#include <filesystem>
#include <mutex>
#include <vector>

#include "platform/file.h"
#include "platform/watch.h"
#include "store/extents.h"

namespace ouzel {

using Paths = std::vector<std::filesystem::path>;

// A larger extent is cut into several reads, so that the readers and the drives can share it.
constexpr size_t kLargestReadBytes = 2 << 20;

class Mirrors {
 public:
  // `paths` has each drive's files. The model's own come first, and each mirror has files of the
  // same sizes in the same order.
  explicit Mirrors(const std::vector<Paths>& paths);

  size_t drive_count() const { return drives_.size(); }
  std::vector<size_t> buffered_files() const;

  // Reads an extent that starts on a block boundary. A mirror needs the buffer `spare`, as large as
  // `out`, to compare in. Returns the bytes read from all drives. Throws ReadFailure. Any thread
  // may call it.
  size_t read(size_t drive, Extent extent, uint8_t* out, uint8_t* spare);

  // Compares about `bytes` of every mirror now: all of a small model, even samples of a large one.
  void compare(uint64_t bytes, Watch& watch);

 private:
  struct DriveFile {
    DriveFile(const std::filesystem::path& path, bool is_mirror);

    File file;
    uint64_t size;
    std::vector<bool> is_same;  // for each block of a mirror, once it has been compared
  };

  std::deque<std::deque<DriveFile>> drives_;
  std::mutex mutex_;  // for is_same
};

}  // namespace ouzel
