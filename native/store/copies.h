// The model's files, and their mirrors on other drives.
//
// Comparing a whole mirror would take minutes. So a block is compared the first time that a mirror
// is asked for it, and no byte of a mirror is used before it has been seen to be the model's.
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

// Lets the readers, and the drives, share one large extent.
constexpr size_t kLargestReadBytes = 2 << 20;

class Copies {
 public:
  // The model's own files come first. Each mirror has files of the same sizes, in the same order.
  explicit Copies(const std::vector<Paths>& paths);

  size_t count() const { return copies_.size(); }
  std::vector<size_t> buffered_files() const;

  // Reads an extent that starts on a block boundary. A mirror needs `spare`, which is as large as
  // `out`. Returns the bytes that came from any drive. Throws ReadFailure. Any thread may call it.
  size_t read(size_t copy, Extent extent, uint8_t* out, uint8_t* spare);

  // Compares about `bytes` of every mirror now: all of a small model, even samples of a large one.
  void compare(uint64_t bytes, Watch& watch);

 private:
  struct CopiedFile {
    CopiedFile(const std::filesystem::path& path, bool is_mirror);

    File file;
    uint64_t size;
    std::vector<bool> is_same;  // for each block of a mirror, once it has been compared
  };

  std::deque<std::deque<CopiedFile>> copies_;
  std::mutex mutex_;  // for is_same
};

}  // namespace ouzel
