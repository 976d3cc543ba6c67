// A read-only file whose bytes never stay in the page cache.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ouzel {

// Direct reads must start and end on a block boundary, in the file and in memory.
constexpr size_t kReadAlignment = 4096;

struct ReadFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class File {
 public:
  explicit File(std::string path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // Reads `bytes` from an aligned offset to an aligned address, which has room for them rounded up
  // to the alignment. Throws ReadFailure unless all arrive. Any thread may call it.
  void read(uint64_t offset, size_t bytes, uint8_t* out);

  // False once the file system has refused direct I/O.
  bool is_direct() const { return direct_; }

 private:
  void fall_back();
  [[noreturn]] void fail(const std::string& cause) const;

  std::string path_;
  int descriptor_;
  std::atomic<bool> direct_;
};

}  // namespace ouzel
