// Bounds what one thread allocates on Python's heap, for running an untrusted chat template.
//
// While a limit is in force, Python's allocators are wrapped, as tracemalloc wraps them. A refused
// allocation raises MemoryError in that thread alone. Everything here runs with the GIL held.
#pragma once

#include <Python.h>

#include <algorithm>
#include <unordered_map>

namespace ouzel {

class HeapLimit {
 public:
  // `max_bytes` bounds the blocks that are alive. `max_turnover_bytes` bounds all that is allocated
  // between two checks, freed or not, which stops a long operation such as a huge power.
  HeapLimit(size_t max_bytes, size_t max_turnover_bytes)
      : max_bytes_(max_bytes), max_turnover_bytes_(max_turnover_bytes) {}

  // Python's `list(iterable)`, with the calling thread under the limit. Null if that raises.
  PyObject* collect(PyObject* iterable) {
    start();
    PyObject* items = PySequence_List(iterable);
    stop();
    return items;
  }

  // Whether the thread has kept to the limits. It starts the count of turnover again.
  bool check() {
    turnover_bytes_ = 0;
    return !has_refused_ && live_bytes_ <= max_bytes_;
  }

 private:
  using Allocator = PyMemAllocatorEx;

  static constexpr size_t kEntryBytes = 48;       // of `blocks_`, which counts too
  static constexpr size_t kGraceBytes = 1 << 20;  // so that `check` notices slow growth first

  void start() {
    for (auto domain : {PYMEM_DOMAIN_MEM, PYMEM_DOMAIN_OBJ}) {
      if (Allocator top = allocator(domain); top.malloc != on_malloc) {
        Allocator wrapper{new Allocator(top), on_malloc, on_calloc, on_realloc, on_free};
        PyMem_SetAllocator(domain, &wrapper);
      }
    }
    current_ = this;
    ++threads_;
  }

  void stop() {
    current_ = nullptr;
    if (--threads_ > 0) return;
    for (auto domain : {PYMEM_DOMAIN_MEM, PYMEM_DOMAIN_OBJ}) {
      // If tracemalloc has wrapped our wrapper since, it stays, and passes every call on.
      if (Allocator top = allocator(domain); top.malloc == on_malloc) {
        PyMem_SetAllocator(domain, &inner(top.ctx));
        delete &inner(top.ctx);
      }
    }
  }

  static Allocator allocator(PyMemAllocatorDomain domain) {
    Allocator found;
    PyMem_GetAllocator(domain, &found);
    return found;
  }

  static Allocator& inner(void* context) { return *static_cast<Allocator*>(context); }

  static void* on_malloc(void* context, size_t bytes) {
    const Allocator& next = inner(context);
    return counted(nullptr, bytes, [&] { return next.malloc(next.ctx, bytes); });
  }

  static void* on_calloc(void* context, size_t count, size_t each) {  // Python checks the product
    const Allocator& next = inner(context);
    return counted(nullptr, count * each, [&] { return next.calloc(next.ctx, count, each); });
  }

  static void* on_realloc(void* context, void* block, size_t bytes) {
    const Allocator& next = inner(context);
    return counted(block, bytes, [&] { return next.realloc(next.ctx, block, bytes); });
  }

  static void on_free(void* context, void* block) {
    if (current_) current_->forget(block);
    inner(context).free(inner(context).ctx, block);
  }

  // Calls `allocate` for a block of `bytes` that replaces `old`, unless that breaks the limit.
  template <class Allocate>
  static void* counted(void* old, size_t bytes, Allocate allocate) {
    HeapLimit* limit = current_;
    if (!limit) return allocate();
    bytes += kEntryBytes;
    const size_t growth = bytes - std::min(bytes, limit->forget(old));
    limit->turnover_bytes_ += growth;
    if (growth > 0 && (limit->live_bytes_ + bytes > limit->max_bytes_ + kGraceBytes ||
                       limit->turnover_bytes_ > limit->max_turnover_bytes_)) {
      limit->has_refused_ = true;
      limit->turnover_bytes_ = 0;  // raising the error allocates too
      return nullptr;
    }
    void* block = allocate();
    if (block) {
      size_t& entry = limit->blocks_[block];  // not 0 if another thread freed a block here
      limit->live_bytes_ += bytes - entry;
      entry = bytes;
    }
    return block;
  }

  // Gives the bytes that were counted for the block: 0 if it is older than the limit.
  size_t forget(void* block) {
    const auto entry = blocks_.extract(block);
    const size_t bytes = entry ? entry.mapped() : 0;
    live_bytes_ -= bytes;
    return bytes;
  }

  static inline thread_local HeapLimit* current_ = nullptr;
  static inline size_t threads_ = 0;  // that have a limit
  std::unordered_map<void*, size_t> blocks_;
  size_t max_bytes_, max_turnover_bytes_, live_bytes_ = 0, turnover_bytes_ = 0;
  bool has_refused_ = false;
};

}  // namespace ouzel
