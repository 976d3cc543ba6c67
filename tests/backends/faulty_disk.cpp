// Preloaded into a process, this makes the files whose names contain FAULT_FILE misbehave.
//
// FAULT is open (O_DIRECT fails there), read (it fails at reads), short, interrupt, or error (EIO
// from read number FAULT_AFTER on). With FAULT=threads, no thread that has attributes starts, as
// ours do.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

bool strikes(const std::string& fault, const std::string& path) {
  return fault == getenv("FAULT") && path.find(getenv("FAULT_FILE")) != std::string::npos;
}

int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace

extern "C" int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  if (flags & O_DIRECT && strikes("open", path)) return fail(EINVAL);
  return openat(AT_FDCWD, path, flags, mode);
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) {
  static const auto real =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  if (attributes && std::string("threads") == getenv("FAULT")) return EAGAIN;
  return real(thread, attributes, body, argument);
}

extern "C" ssize_t pread(int descriptor, void* out, size_t bytes, off_t offset) {
  static const auto real = reinterpret_cast<decltype(&pread)>(dlsym(RTLD_NEXT, "pread"));
  static std::atomic<int> reads = 0;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  if (strikes("read", path) && fcntl(descriptor, F_GETFL) & O_DIRECT) return fail(EINVAL);
  if (strikes("interrupt", path) && ++reads % 2) return fail(EINTR);
  if (strikes("error", path) && ++reads > atoi(getenv("FAULT_AFTER"))) return fail(EIO);
  const ssize_t got = real(descriptor, out, bytes, offset);
  return strikes("short", path) && got > 1 ? got / 2 : got;
}
