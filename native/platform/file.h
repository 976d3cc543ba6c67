// A read-only file whose bytes never stay in the page cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

namespace ouzel {

namespace system {
class Handle;
}

// Direct reads must start and end on a block boundary, in the file and in memory.
constexpr size_t kReadAlignment = 4096;

// A read that failed. Its message is in UTF-8.
struct ReadFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class File {
 public:
  explicit File(const std::filesystem::path& path);  // throws ReadFailure
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // Reads `bytes` from an aligned offset to an aligned address, which has room for them rounded up
  // to the alignment. Throws ReadFailure unless all arrive. Any thread may call it.
  void read(uint64_t offset, size_t bytes, uint8_t* out);

  const std::string& name() const { return name_; }  // in UTF-8

  // The file's current size in bytes. Throws ReadFailure.
  uint64_t size() const;

  // False once the file system has refused direct I/O.
  bool is_direct() const;

  // Makes direct reads come from the drive, even if another program has had the file cached.
  void make_cold();

 private:
  [[noreturn]] void fail(const std::runtime_error& cause) const;

  std::string name_;
  std::unique_ptr<system::Handle> handle_;
};

}  // namespace ouzel
