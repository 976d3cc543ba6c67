#include <windows.h>

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include "platform/system.h"

namespace ouzel::system {
namespace {

// As on other systems, an open model keeps nobody from replacing or deleting its files.
constexpr DWORD kSharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

using Owned = std::unique_ptr<void, decltype([](HANDLE handle) { CloseHandle(handle); })>;

Owned own(HANDLE handle) { return Owned(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

std::string narrow(std::wstring_view wide) {
  std::string text(3 * wide.size(), 0);  // the most that UTF-16 can take in UTF-8
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), int(wide.size()), text.data(),
                                  int(text.size()), nullptr, nullptr));
  return text;
}

// The standard library's messages are in the ANSI code page, which Python would refuse.
[[noreturn]] void fail(DWORD error) {
  constexpr DWORD kOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  wchar_t wide[512];
  const DWORD length = FormatMessageW(kOneLine, nullptr, error, 0, wide, std::size(wide), nullptr);
  std::string text = narrow({wide, length});
  text.erase(text.find_last_not_of(". \r\n") + 1);
  throw std::runtime_error(text.empty() ? "error " + std::to_string(error) : text);
}

// Without FILE_FLAG_OVERLAPPED, the reads of one handle would take turns.
Owned open_overlapped(const std::filesystem::path& path, DWORD flags) {
  return own(CreateFileW(path.c_str(), GENERIC_READ, kSharing, nullptr, OPEN_EXISTING,
                         FILE_FLAG_OVERLAPPED | flags, nullptr));
}

// A handle cannot change its buffering, so falling back opens a second one.
class Handles final : public Handle {
 public:
  explicit Handles(const std::filesystem::path& path)
      : first_(open_overlapped(path, FILE_FLAG_NO_BUFFERING)), direct_(first_ != nullptr) {
    if (!direct_) first_ = open_overlapped(path, 0);
    if (!first_) fail(GetLastError());
    current_ = first_.get();
  }

  uint64_t size() const override {
    LARGE_INTEGER size;
    if (!GetFileSizeEx(current_, &size)) fail(GetLastError());
    return size.QuadPart;
  }

  Result read(uint64_t offset, size_t bytes, uint8_t* out) override {
    const bool was_direct = direct_;
    const HANDLE file = current_;
    // The file itself is signalled when any thread's read ends, so each read has its own event.
    const Owned event = own(CreateEventW(nullptr, TRUE, FALSE, nullptr));
    if (!event) fail(GetLastError());
    OVERLAPPED request{};
    request.Offset = DWORD(offset);
    request.OffsetHigh = DWORD(offset >> 32);
    request.hEvent = event.get();

    const bool started =
        ReadFile(file, out, DWORD(bytes), nullptr, &request) || GetLastError() == ERROR_IO_PENDING;
    DWORD got = 0;
    if (started && GetOverlappedResult(file, &request, &got, TRUE)) return {Outcome::kRead, got};
    const DWORD error = GetLastError();
    if (error == ERROR_HANDLE_EOF) return {Outcome::kRead, 0};
    const bool is_refusal = error == ERROR_INVALID_PARAMETER || error == ERROR_NOT_SUPPORTED ||
                            error == ERROR_INVALID_FUNCTION;
    if (was_direct && is_refusal) return {Outcome::kDirectRefused};
    fail(error);
  }

  bool is_direct() const override { return direct_; }

  void fall_back() override {
    const std::lock_guard lock(mutex_);
    if (!direct_) return;
    second_ = own(ReOpenFile(first_.get(), GENERIC_READ, kSharing, FILE_FLAG_OVERLAPPED));
    if (!second_) fail(GetLastError());
    // In this order, no read can believe that it was buffered when it was direct.
    current_ = second_.get();
    direct_ = false;
  }

 private:
  Owned first_, second_;
  std::atomic<HANDLE> current_;
  std::atomic<bool> direct_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<Handle> open_file(const std::filesystem::path& path) {
  return std::make_unique<Handles>(path);
}

std::string to_utf8(const std::filesystem::path& path) { return narrow(path.native()); }

}  // namespace ouzel::system
