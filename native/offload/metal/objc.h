// The Objective-C runtime, loaded when it is needed: typed messages, ownership and pools.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "offload/metal/api.h"

namespace ouzel::offload::mtl {

class ObjC;

struct Releaser {
  const ObjC* objc = nullptr;
  void operator()(Object* object) const;
};

// It must not outlive its ObjC.
template <class T>
using Owned = std::unique_ptr<T, Releaser>;

// Any thread may call it. A message to null does nothing, and returns zero.
class ObjC {
 public:
  // Throws Failure if a library is absent.
  explicit ObjC(const std::vector<std::string>& libraries);
  ObjC(const ObjC&) = delete;

  template <class Receiver, class Result, class... Parameters>
  Result send(std::type_identity_t<Receiver>* receiver,
              Message<Receiver, Result(Parameters...)> message,
              std::type_identity_t<Parameters>... arguments) const {
    // On Arm, variadic arguments lie elsewhere, so the call must have the method's exact type.
    const auto method = reinterpret_cast<Result (*)(void*, void*, Parameters...)>(send_);
    return method(receiver, find_selector_(message.selector), arguments...);
  }

  template <class Instance, class Base, class Signature>
  auto send(Class<Instance> kind, Message<Class<Base>, Signature> message, auto... rest) const {
    static_assert(std::is_base_of_v<Base, Instance>);
    return send(static_cast<Class<Base>*>(find_class_(kind.name)), message, rest...);
  }

  template <class Result>
  Result call(Symbol<Result()> function) const {
    return reinterpret_cast<Result (*)()>(find(function.name))();
  }

  // The caller owns the new instance.
  template <class Instance>
  Instance* make(Class<Instance> kind) const {
    return static_cast<Instance*>(send(send(kind, kAlloc), kInit));
  }

  // Takes over the caller's reference.
  template <class T>
  Owned<T> own(T* object) const {
    return {object, Releaser{this}};
  }

  template <class T>
  Owned<T> retain(T* object) const {
    send(object, kRetain);
    return own(object);
  }

  String* string(const std::string& text) const;  // which the pool owns
  std::string text(String* string) const;
  // One line of an error's description: of a compiler's report, the first error.
  std::string explain(Error* error) const;

 private:
  void* find(const char* symbol) const;

  std::vector<void*> libraries_;
  void (*send_)();
  void* (*find_selector_)(const char*);
  void* (*find_class_)(const char*);
};

// Any call into Metal may autorelease objects, which leak unless the thread has one of these.
class Pool {
 public:
  explicit Pool(const ObjC& objc) : objc_(objc), pool_(objc.make(kAutoreleasePoolClass)) {}
  ~Pool() { objc_.send(pool_, kDrain); }
  Pool(const Pool&) = delete;

 private:
  const ObjC& objc_;
  AutoreleasePool* pool_;
};

}  // namespace ouzel::offload::mtl
