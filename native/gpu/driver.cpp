#include "gpu/driver.h"

#include "platform/library.h"

namespace ouzel::gpu {
namespace {

constexpr int kNotReady = 600;
constexpr int kMajorAttribute = 75, kMinorAttribute = 76;
constexpr int kMultiprocessorsAttribute = 16, kThreadsEachAttribute = 39;
constexpr int kStackLimit = 0;
// The driver sets a stack aside for every thread that the GPU can run: by default 1 KiB each, or
// hundreds of MB. It enlarges them by itself for a kernel that needs more.
constexpr size_t kStackBytes = 128;

}  // namespace

Driver::Driver(const std::string& library) {
  void* opened = open_library(library.c_str());
  if (!opened) throw Failure("no NVIDIA driver is installed");
#define OUZEL_FIND(name, ...)                                          \
  name = reinterpret_cast<decltype(name)>(find_symbol(opened, #name)); \
  if (!name) throw Failure("the NVIDIA driver is too old");
  OUZEL_DRIVER_FUNCTIONS(OUZEL_FIND)
#undef OUZEL_FIND
  check(cuInit(0));
}

void Driver::check(int status) const {
  if (status == 0) return;
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  throw Failure(text ? text : "CUDA error " + std::to_string(status));
}

bool Driver::is_ready(int status) const {
  if (status != kNotReady) check(status);
  return status == 0;
}

int Driver::version() const {
  int version;
  check(cuDriverGetVersion(&version));
  return version;
}

int Driver::capability() const {
  int major, minor;
  check(cuDeviceGetAttribute(&major, kMajorAttribute, 0));
  check(cuDeviceGetAttribute(&minor, kMinorAttribute, 0));
  return 10 * major + minor;
}

int Driver::most_threads() const {
  int count, each;
  check(cuDeviceGetAttribute(&count, kMultiprocessorsAttribute, 0));
  check(cuDeviceGetAttribute(&each, kThreadsEachAttribute, 0));
  return count * each;
}

std::string Driver::name() const {
  char text[256];
  check(cuDeviceGetName(text, sizeof(text), 0));
  return text;
}

std::string Driver::bus_id() const {
  char text[32];
  check(cuDeviceGetPCIBusId(text, sizeof(text), 0));
  return text;
}

Context::Context(const Driver& driver) : driver(driver) {
  driver.check(driver.cuDevicePrimaryCtxRetain(&handle_, 0));
  const Use use(*this);
  driver.cuCtxSetLimit(kStackLimit, kStackBytes);  // which only saves memory
}

Context::~Context() { driver.cuDevicePrimaryCtxRelease_v2(0); }

Context::Use::Use(const Context& context) : driver_(context.driver) {
  driver_.check(driver_.cuCtxPushCurrent_v2(context.handle_));
}

Context::Use::~Use() {
  Handle popped;
  driver_.cuCtxPopCurrent_v2(&popped);
}

std::pair<size_t, size_t> Context::memory() const {
  const Use use(*this);
  size_t free, total;
  driver.check(driver.cuMemGetInfo_v2(&free, &total));
  return {free, total};
}

}  // namespace ouzel::gpu
