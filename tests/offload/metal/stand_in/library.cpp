// One library in place of libobjc, Foundation and Metal: an M1 under macOS 15, unless settings say
// otherwise. It spells out selectors and constants by itself, and shares nothing with Ouzel.
#include <cstring>

#include "commands.h"

namespace {

// Its kind is a letter: 'a' for Apple silicon, 'i' for Intel's, or 'c' for a card of Apple's
// family.
struct Device : Object {
  explicit Device(char kind) : Object("MTLDevice"), kind(kind) {}

  Word answer(Message& message) override {
    const Word most_bytes = setting("BUFFER_BYTES", 4ull << 30);
    if (message.is("name")) {
      return autoreleased(new String(kind == 'a' ? "Apple M1 stand-in" : "other GPU"));
    }
    if (message.is("maxBufferLength")) return most_bytes;
    if (message.is("maxThreadgroupMemoryLength")) return threadgroup_bytes();
    if (message.is("recommendedMaxWorkingSetSize")) return setting("WORKING_SET", 8ull << 30);
    if (message.is("newCommandQueue")) return Word(new Queue);
    if (message.is("newLibraryWithSource:options:error:")) return Library::compile(message);
    if (message.is("newComputePipelineStateWithFunction:error:")) {
      const Function* function = message.object<Function>();
      return function ? Word(new Pipeline(*function)) : 0;
    }
    if (message.is("newBufferWithBytesNoCopy:length:options:deallocator:")) {
      const Word start = message.next(), bytes = message.next(), options = message.next();
      const bool is_whole = bytes > 0 && (start | bytes) % kPageBytes == 0;
      const bool is_valid = require(is_whole, "a buffer is not of whole pages") &&
                            require(bytes <= most_bytes, "a buffer is over maxBufferLength") &&
                            require(options == 0, "a buffer's storage is not shared") &&
                            require(message.next() == 0, "a buffer has a deallocator");
      return is_valid ? Word(new Buffer(start, bytes)) : 0;
    }
    if (macos() < 11) return Object::answer(message);  // these two came in 10.15
    if (message.is("hasUnifiedMemory")) return kind != 'c';
    if (!message.is("supportsFamily:")) return Object::answer(message);
    const Word family = message.next();
    return kind != 'i' && family >= 1001 && family <= 1007;
  }

  char kind;
};

Class<Pool> pool_class;

// Returns whether the call goes ahead. A thread that only waits is not the test's, and so must not
// read the settings, which the test may be changing.
bool enter(const std::string& name) {
  const bool reads_settings = name != "waitUntilCompleted";
  if (reads_settings) faults_path = text_setting("FAULTS");
  require(!Pool::stack.empty(), name + " is sent without a pool");
  return !reads_settings || text_setting("REFUSED") != name;
}

}  // namespace

extern "C" {

const char* sel_registerName(const char* name) {
  static auto& names = *new std::set<std::string>;
  const std::lock_guard lock(everything);
  return names.emplace(name).first->c_str();
}

Object* objc_lookUpClass(const char* name) {
  static Class<CompileOptions> options;
  static ProcessInfo process;
  static StringClass string;
  if (!std::strcmp(name, "NSAutoreleasePool")) return &pool_class;
  if (!std::strcmp(name, "MTLCompileOptions")) return &options;
  if (!std::strcmp(name, "NSProcessInfo")) return &process;
  return std::strcmp(name, "NSString") ? nullptr : &string;
}

// On Linux, variadic arguments lie where others do.
Word objc_msgSend(Object* receiver, const char* selector, ...) {
  if (!receiver) return 0;
  const std::lock_guard lock(everything);
  const bool is_about_pool = receiver == &pool_class || dynamic_cast<Pool*>(receiver);
  if (!(is_about_pool || enter(selector)) || !receiver->require_alive()) return 0;
  Message message = {selector, {}};
  va_start(message.arguments, selector);
  const Word result = receiver->answer(message);
  va_end(message.arguments);
  return result;
}

Object* MTLCopyAllDevices() {
  const std::lock_guard lock(everything);
  enter("MTLCopyAllDevices");
  Array* devices = new Array;
  for (char kind : text_setting("DEVICES", "a")) devices->items.push_back(new Device(kind));
  return devices;
}

Object* MTLCreateSystemDefaultDevice() {
  const std::lock_guard lock(everything);
  enter("MTLCreateSystemDefaultDevice");
  const std::string kind = text_setting("DEFAULT_DEVICE");
  return kind.empty() ? nullptr : new Device(kind[0]);
}

// For tests.
struct Census {
  int64_t objects, buffers, launches, slab_launches;
};

// It also looks whether every buffer's pages are still committed.
Census take_census() {
  const std::lock_guard lock(everything);
  faults_path = text_setting("FAULTS");
  Buffer::audit_all();
  return {Object::live_count, int64_t(Buffer::live.size()), launch_count, slab_launch_count};
}

}  // extern "C"
