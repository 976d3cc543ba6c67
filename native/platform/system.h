// What each operating system supplies to the rest of this folder. Only this folder includes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace ouzel::system {

// An open file. Any thread may call it. A failure throws std::runtime_error with its cause alone.
class Handle {
 public:
  enum class Outcome { kRead, kInterrupted, kDirectRefused };
  struct Result {
    Outcome outcome;
    size_t bytes = 0;  // may be fewer than were asked for; none at the end of the file
  };

  virtual ~Handle() = default;
  virtual uint64_t size() const = 0;
  virtual Result read(uint64_t offset, size_t bytes, uint8_t* out) = 0;

  // Once `is_direct` is false, every read that starts is buffered.
  virtual bool is_direct() const = 0;
  virtual void fall_back() = 0;

  // Drops the file from the page cache, on a system that serves direct reads from it.
  virtual void make_cold() {}
};

struct TooManyFiles : std::runtime_error {
  TooManyFiles() : std::runtime_error("too many files are open") {}
};

// Opens a file for direct reads, or buffered ones where those are refused. May throw TooManyFiles.
std::unique_ptr<Handle> open_file(const std::filesystem::path& path);
std::string to_utf8(const std::filesystem::path& path);

// Sizes are whole pages, and never zero. `reserve` and `commit` throw std::bad_alloc.
size_t page_bytes();
void* reserve(size_t bytes, bool huge_pages);
void release(void* start, size_t bytes);
void commit(void* start, size_t bytes);
void decommit(void* start, size_t bytes);

// `body` must outlive the thread. Throws std::system_error.
void* start_thread(std::function<void()>& body, size_t stack_bytes);
void join_thread(void* thread);
// Asks the scheduler to keep the calling thread on a performance core, at full speed.
void prefer_speed();
// Asks the scheduler to run the calling thread as soon as it wakes, even if every core is busy.
void prefer_prompt_waking();
// Lets a waiting thread have the core, without lowering the calling thread's priority.
void offer_core();

}  // namespace ouzel::system
