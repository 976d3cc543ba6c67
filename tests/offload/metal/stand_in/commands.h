// Command buffers, each of one launch, and the queue whose thread runs them.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "buffers.h"
#include "pipelines.h"

// Of any command buffer. It is never destroyed, as that would wait for the thread of a leaked
// queue.
inline auto& progress = *new std::condition_variable_any;
inline int64_t launch_count = 0, slab_launch_count = 0;

inline Word threadgroup_bytes() { return setting("THREADGROUP_BYTES", 32 << 10); }

struct CommandBuffer;

// Runs command buffers in turn. Like Metal, it holds on to each for a while after its end.
struct Queue : Object {
  Queue() : Object("MTLCommandQueue"), thread([this] { run(); }) {}

  Word answer(Message& message) override;
  void run();

  void dealloc() override {
    require(waiting.empty(), "a queue is released before its work has ended");
    progress.notify_all();
    everything.unlock(), thread.join(), everything.lock();
  }

  std::deque<CommandBuffer*> waiting;
  Word commit_count = 0;
  std::thread thread;
};

struct CommandBuffer : Object {
  enum Status : Word { kNew = 0, kCommitted = 2, kCompleted = 4, kFailed = 5 };

  CommandBuffer(Queue& queue, bool retains)
      : Object("MTLCommandBuffer"), queue(queue), retains(retains) {}

  Word answer(Message& message) override;

  void use(Object* object) { used.push_back(retains ? object->retain() : object); }

  void dealloc() override {
    for (Object* object : used) {
      if (retains) object->release();
    }
  }

  void commit() {
    if (!require(status == kNew, "a command buffer is committed twice")) return;
    require(!is_encoding, "a command buffer is committed before endEncoding");
    Buffer::audit_all();
    require(Buffer::live_bytes() <= setting("WORKING_SET", 8ull << 30), "too much memory is wired");
    must_fail = ++queue.commit_count == setting("FAILING_COMMIT", 0);
    delay = std::chrono::milliseconds(setting("DELAY_MS", 0));
    status = kCommitted, queue.waiting.push_back(this), retain();
    progress.notify_all();
  }

  bool has_its_objects() const {
    const bool has = std::ranges::all_of(used, [](Object* one) { return one->references > 0; });
    return require(has, "an object is released while a command buffer uses it");
  }

  // One that must fail runs all the same, so that only its status tells.
  void run() {
    everything.unlock(), std::this_thread::sleep_for(delay), everything.lock();
    bool is_well = has_its_objects();
    if (is_well && job.groups > 0) {
      everything.unlock(), is_well = pipeline->run(job, mappings), everything.lock();
      is_well = require(is_well, "a kernel crashed") && has_its_objects();
      ++launch_count, slab_launch_count += mappings.size() > 1;
    }
    status = is_well && !must_fail ? kCompleted : kFailed;
  }

  Queue& queue;
  bool retains, is_encoding = false, must_fail = false;
  Status status = kNew;
  std::chrono::milliseconds delay;
  std::vector<Object*> used;
  Pipeline* pipeline = nullptr;
  Job job = {};
  std::vector<Mapping> mappings;
};

struct Encoder : Object {
  struct Size {
    Word width, height, depth;
  };

  explicit Encoder(CommandBuffer& commands)
      : Object("MTLComputeCommandEncoder"), commands(commands) {
    require(!commands.is_encoding && commands.status == commands.kNew, "an encoder is out of turn");
    commands.retain(), commands.is_encoding = true;
  }

  Word answer(Message& message) override {
    if (message.is("retain") || message.is("release")) return Object::answer(message);
    if (!require(is_open, "an encoder is used after endEncoding")) return 0;
    if (message.is("setComputePipelineState:")) {
      if ((commands.pipeline = message.object<Pipeline>())) commands.use(commands.pipeline);
    } else if (message.is("setBytes:length:atIndex:")) {
      set_bytes(message);
    } else if (message.is("useResources:count:usage:")) {
      use_resources(message);
    } else if (message.is("dispatchThreadgroups:threadsPerThreadgroup:")) {
      const Size groups = message.next<Size>();
      dispatch(groups, message.next<Size>());
    } else if (message.is("endEncoding")) {
      is_open = commands.is_encoding = false;
    } else {
      return Object::answer(message);
    }
    return 0;
  }

  void dealloc() override {
    require(!is_open, "an encoder is released before endEncoding");
    commands.release();
  }

  void set_bytes(Message& message) {
    const char* data = message.next<const char*>();
    const Word bytes = message.next(), index = message.next();
    if (!require(bytes <= 4096, "setBytes is given over 4 KiB") || index != 0) return;
    std::copy_n(data, commands.job.argument_bytes = bytes, commands.job.arguments);
  }

  // It counts only for the dispatches that follow it.
  void use_resources(Message& message) {
    Object** resources = message.next<Object**>();
    const Word count = message.next(), usage = message.next();
    require(count > 0, "useResources is given no resources");
    for (Word i = 0; i < count; ++i) {
      Buffer* buffer = dynamic_cast<Buffer*>(resources[i]);
      if (!require(buffer, "a resource is not a buffer") || !buffer->require_alive()) continue;
      commands.use(buffer);
      const bool may_read = usage & 1, may_write = usage & 2;
      named.push_back({buffer->address, buffer->host_address, buffer->bytes, may_read, may_write});
    }
  }

  // Like Metal, it drops a launch that is over a limit.
  void dispatch(Size groups, Size threads) {
    const Pipeline* pipeline = commands.pipeline;
    const Word others = groups.height * groups.depth * threads.height * threads.depth;
    if (require(pipeline, "a launch has no pipeline") &&
        require(commands.job.argument_bytes > 0, "a launch has no arguments") &&
        require(groups.width * threads.width * others > 0, "a launch is empty") &&
        require(others == 1 && commands.job.groups == 0, "the stand-in runs one row of groups") &&
        require(threads.width <= pipeline->most_threads, "a threadgroup has too many threads") &&
        require(pipeline->shared_bytes <= threadgroup_bytes(),
                "a threadgroup has too much memory")) {
      commands.job.groups = groups.width, commands.job.threads = threads.width;
      commands.mappings = named;
    }
  }

  CommandBuffer& commands;
  std::vector<Mapping> named;
  bool is_open = true;
};

inline Word CommandBuffer::answer(Message& message) {
  if (message.is("computeCommandEncoder")) return autoreleased(new Encoder(*this));
  if (message.is("commit")) return commit(), 0;
  if (message.is("status")) return status;
  if (message.is("error")) {
    return status == kFailed ? autoreleased(new Error("Internal Error (0000000e)")) : 0;
  }
  if (!message.is("waitUntilCompleted")) return Object::answer(message);
  require(status != kNew, "a command buffer is awaited before its commit");
  progress.wait(everything, [&] { return status != kCommitted; });
  return 0;
}

inline Word Queue::answer(Message& message) {
  const bool retains = message.is("commandBuffer");
  if (!retains && !message.is("commandBufferWithUnretainedReferences")) {
    return Object::answer(message);
  }
  return autoreleased(new CommandBuffer(*this, retains));
}

inline void Queue::run() {
  const std::lock_guard lock(everything);
  CommandBuffer* last = nullptr;
  for (;;) {
    progress.wait(everything, [&] { return !waiting.empty() || references == 0; });
    if (last) last->release();
    if (waiting.empty()) return;
    (last = waiting.front())->run();
    waiting.pop_front();
    progress.notify_all();
  }
}
