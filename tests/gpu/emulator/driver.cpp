// A CUDA driver without a GPU. A module's image is the path of a library that g++ has built.
//
// Queued work runs when something waits for it, or else at random moments, so that a missing wait
// gives wrong results. New memory holds NaNs, and memory that is not mapped cannot be touched.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "kernel.h"

// The tests read and set these.
struct Facts {
  int64_t capability = 86, version = 12040, total_bytes = 1 << 30;
  int64_t mapped_bytes = 0, peak_bytes = 0, pinned_bytes = 0;
  int64_t launches = 0, graph_launches = 0, unpinned_copy_bytes = 0;
} facts;

namespace {

enum Status { kSuccess, kInvalid, kOutOfMemory, kNotReady = 600 };

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  void run_until(uint64_t count) {
    while (done < count) {
      const Work work = std::move(queue.front());
      queue.pop_front();
      work();
      ++done;
    }
  }

  uint64_t end() const { return done + queue.size(); }

  std::deque<Work> queue;
  uint64_t done = 0;
  Graph* capture = nullptr;
};

struct Event {
  Stream* stream = nullptr;
  uint64_t count = 0;
};

struct LaunchConfig {
  Dim grid, block;
  unsigned shared_bytes;
  Stream* stream;
};

std::vector<Stream*> streams;
std::map<const Kernel*, size_t> shared_limits;
std::map<const char*, size_t> pins;
std::minstd_rand dice;
thread_local int contexts = 0;

void tick() {
  require(contexts > 0, "the thread has no context");
  if (Stream* stream = streams[dice() % streams.size()]; dice() % 4 == 0) {
    stream->run_until(stream->done + dice() % (stream->queue.size() + 1));
  }
}

int enqueue(Stream* stream, Work work) {
  stream->capture ? stream->capture->push_back(work) : stream->queue.push_back(work);
  tick();
  return kSuccess;
}

bool is_pinned(const char* start, size_t bytes) {
  auto pin = pins.upper_bound(start);
  if (pin == pins.begin() || (--pin, start >= pin->first + pin->second)) {
    facts.unpinned_copy_bytes += bytes;
    return false;
  }
  require(start + bytes <= pin->first + pin->second, "a copy leaves its pinned place");
  return true;
}

}  // namespace

// clang-format off
extern "C" {

int cuInit(unsigned) { return kSuccess; }
int cuDriverGetVersion(int* version) { return *version = facts.version, kSuccess; }
int cuGetErrorString(int status, const char** text) {
  return *text = status == kOutOfMemory ? "out of memory" : "invalid argument", kSuccess;
}
int cuDeviceGetName(char* text, int, int) { return std::strcpy(text, "Emulated GPU"), kSuccess; }
int cuDeviceGetPCIBusId(char* text, int, int) { return std::strcpy(text, "none"), kSuccess; }
int cuDeviceGetAttribute(int* value, int which, int) {
  return *value = which == 75 ? facts.capability / 10 : facts.capability % 10, kSuccess;
}
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &facts, kSuccess; }
int cuDevicePrimaryCtxRelease_v2(int) { return kSuccess; }
int cuCtxPushCurrent_v2(void*) { return ++contexts, kSuccess; }
int cuCtxPopCurrent_v2(void**) { return --contexts, kSuccess; }
int cuCtxSetLimit(int, size_t) { return kSuccess; }
int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return *total = facts.total_bytes, *free = *total - facts.mapped_bytes, kSuccess;
}

int cuModuleLoadData(void** module, const char* path) { return !(*module = dlopen(path, RTLD_NOW)); }
int cuModuleUnload(void*) { return kSuccess; }
int cuModuleGetFunction(void** kernel, void* module, const char* name) {
  return !(*kernel = dlsym(module, name));
}
int cuFuncSetAttribute(const Kernel* kernel, int, int bytes) {
  return shared_limits[kernel] = std::max<size_t>(shared_limits[kernel], bytes), bytes > kMostSharedBytes;
}
int cuLaunchKernelEx(const LaunchConfig* config, const Kernel* kernel, const char** arguments, void**) {
  const auto [x, y, z] = config->grid;
  const unsigned threads = config->block.x, shared_bytes = config->shared_bytes;
  Stream* stream = config->stream;
  if (!x || !y || !z || y > 65535 || z > 65535 || !threads || threads % 32 ||
      threads > kernel->most_threads || shared_bytes > shared_limits[kernel]) return kInvalid;
  Job job = {{x, y, z}, threads, shared_bytes, {}};
  for (int i : {0, 1}) job.arguments[i].assign(arguments[i], arguments[i] + kernel->argument_bytes[i]);
  facts.launches += !stream->capture;
  return enqueue(stream, [=] { kernel->run(job); });
}

int cuStreamCreate(Stream** stream, unsigned) { return streams.push_back(*stream = new Stream), kSuccess; }
int cuStreamDestroy_v2(Stream* stream) {
  require(stream->queue.empty(), "a stream ends with work to do");
  return std::erase(streams, stream), delete stream, kSuccess;
}
int cuStreamQuery(Stream* stream) {
  if (!stream->queue.empty()) stream->run_until(stream->done + 1);
  return stream->queue.empty() ? kSuccess : kNotReady;
}
int cuStreamSynchronize(Stream* stream) { return stream->run_until(stream->end()), kSuccess; }
int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  require(!stream->capture, "a graph waits for an event outside it");
  return enqueue(stream, [now = *event] { now.stream->run_until(now.count); });
}

int cuStreamBeginCapture_v2(Stream* stream, int) { return stream->capture = new Graph, kSuccess; }
int cuStreamEndCapture(Stream* stream, Graph** graph) {
  return *graph = stream->capture, stream->capture = nullptr, kSuccess;
}
int cuGraphInstantiateWithFlags(Graph** ready, Graph* graph, unsigned long long) {
  return *ready = new Graph(*graph), kSuccess;
}
int cuGraphLaunch(Graph* graph, Stream* stream) {
  for (const Work& work : *graph) enqueue(stream, work);
  return ++facts.graph_launches, kSuccess;
}
int cuGraphDestroy(Graph* graph) { return delete graph, kSuccess; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, kSuccess; }

int cuEventCreate(Event** event, unsigned) { return *event = new Event, kSuccess; }
int cuEventDestroy_v2(Event* event) { return delete event, kSuccess; }
int cuEventRecord(Event* event, Stream* stream) {
  require(!stream->capture, "a graph records an event");
  return *event = {stream, stream->end()}, kSuccess;
}
int cuEventQuery(Event* event) { return event->stream->done >= event->count ? kSuccess : kNotReady; }
int cuEventSynchronize(Event* event) { return event->stream->run_until(event->count), kSuccess; }

int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  if (is_pinned(from, bytes)) return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
  return enqueue(stream, [=, copy = std::vector(from, from + bytes)] { std::memcpy(to, copy.data(), bytes); });
}
int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
  return is_pinned(to, bytes) ? kSuccess : cuStreamSynchronize(stream);
}
int cuMemsetD8Async(char* start, unsigned char value, size_t bytes, Stream* stream) {
  return enqueue(stream, [=] { std::memset(start, value, bytes); });
}

int cuMemHostRegister_v2(char* start, size_t bytes, unsigned) {
  for (size_t i = 0; i < bytes; i += 4096) *(volatile char*)(start + i) = start[i];
  return facts.pinned_bytes += bytes, !pins.emplace(start, bytes).second;
}
int cuMemHostUnregister(char* start) { return facts.pinned_bytes -= pins.at(start), !pins.erase(start); }
int cuMemHostGetDevicePointer_v2(char** address, char* start, unsigned) {
  return *address = start, !pins.contains(start);
}

int cuMemAddressReserve(void** start, size_t bytes, size_t, void*, unsigned long long) {
  *start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  return *start == MAP_FAILED;
}
int cuMemAddressFree(void* start, size_t bytes) { return munmap(start, bytes); }
int cuMemCreate(uint64_t*, size_t bytes, const void*, unsigned long long) {
  return facts.mapped_bytes + int64_t(bytes) > facts.total_bytes ? kOutOfMemory : kSuccess;
}
int cuMemRelease(uint64_t) { return kSuccess; }
int cuMemMap(void*, size_t bytes, size_t, uint64_t, unsigned long long) {
  return facts.peak_bytes = std::max(facts.peak_bytes, facts.mapped_bytes += bytes), kSuccess;
}
int cuMemSetAccess(void* start, size_t bytes, const void*, size_t) {
  return mprotect(start, bytes, PROT_READ | PROT_WRITE), std::memset(start, 0xff, bytes), kSuccess;
}
int cuMemUnmap(void* start, size_t bytes) {
  facts.mapped_bytes -= bytes;
  return madvise(start, bytes, MADV_DONTNEED), mprotect(start, bytes, PROT_NONE);
}

}  // extern "C"
