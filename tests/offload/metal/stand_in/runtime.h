// Objects, references, pools and messages, and the faults that they can show.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

using Word = uintptr_t;

inline std::mutex everything;  // which is held during each message

// Tests give settings as variables, which a child process inherits.
inline std::string text_setting(const std::string& name, const char* usual = "") {
  const char* value = std::getenv(("STAND_IN_" + name).c_str());
  return value ? value : usual;
}

inline Word setting(const std::string& name, Word usual) {
  const std::string text = text_setting(name);
  return text.empty() ? usual : std::stoull(text);
}

inline std::string faults_path;  // as of the last message from a thread of the test's

// A broken rule is written down, and the program goes on, so that a test can see it.
inline bool require(bool holds, const std::string& fault) {
  if (holds) return true;
  FILE* file = std::fopen(faults_path.c_str(), "a");
  std::fprintf(file, "%s\n", fault.c_str());
  std::fclose(file);
  return false;
}

struct Message {
  bool is(std::string_view name) const { return selector == name; }

  template <class T = Word>
  T next() {
    return va_arg(arguments, T);
  }

  // The next argument, which must be a live object of this class.
  template <class T>
  T* object();

  std::string_view selector;
  va_list arguments;
};

// Its memory is never freed, so that a later use is noticed.
struct Object {
  static inline int64_t live_count = 0;

  explicit Object(const char* name, bool is_immortal = false)
      : class_name(name), is_immortal(is_immortal) {
    live_count += !is_immortal;
  }

  virtual Word answer(Message& message) {
    if (message.is("init")) return Word(this);
    if (message.is("retain")) return Word(retain());
    if (message.is("release")) return release(), 0;
    return require(false, class_name + " does not recognize " + std::string(message.selector));
  }

  bool require_alive() const {
    return require(references > 0, class_name + " is used after its release");
  }

  Object* retain() { return ++references, this; }

  void release() {
    if (!require_alive() || --references > 0) return;
    if (!require(!is_immortal, class_name + " is released too often")) return void(retain());
    --live_count, dealloc();
  }

  virtual void dealloc() {}

  std::string class_name;
  bool is_immortal;
  int64_t references = 1;
};

template <class T>
T* Message::object() {
  T* object = dynamic_cast<T*>(next<Object*>());
  const bool is_right = require(object, std::string(selector) + " is given a wrong object, or nil");
  return is_right && object->require_alive() ? object : nullptr;
}

struct Pool : Object {
  static inline thread_local std::vector<Pool*> stack;

  Pool() : Object("NSAutoreleasePool") { stack.push_back(this); }

  Word answer(Message& message) override {
    return message.is("drain") ? (release(), 0) : Object::answer(message);
  }

  void dealloc() override {
    require(!stack.empty() && stack.back() == this, "a pool is drained out of turn");
    for (Object* object : objects) object->release();
    std::erase(stack, this);
  }

  std::vector<Object*> objects;
};

// Without a pool it leaks, and objc_msgSend has complained.
inline Word autoreleased(Object* object) {
  if (!Pool::stack.empty()) Pool::stack.back()->objects.push_back(object);
  return Word(object);
}

template <class Instance>
struct Class : Object {
  Class() : Object("a class", true) {}

  Word answer(Message& message) override {
    return message.is("alloc") ? Word(new Instance) : Object::answer(message);
  }
};
