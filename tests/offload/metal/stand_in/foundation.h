// Strings, errors, arrays, and the system's version.
#pragma once

#include <algorithm>

#include "runtime.h"

inline Word macos() { return setting("MACOS", 15); }

struct String : Object {
  explicit String(std::string text) : Object("NSString"), text(std::move(text)) {}

  Word answer(Message& message) override {
    return message.is("UTF8String") ? Word(text.c_str()) : Object::answer(message);
  }

  void dealloc() override { text.assign(text.size(), '?'); }

  std::string text;
};

struct StringClass : Object {
  StringClass() : Object("the class NSString", true) {}

  Word answer(Message& message) override {
    if (!message.is("stringWithCString:encoding:")) return Object::answer(message);
    const std::string text = message.next<const char*>();
    require(message.next() == 4, "a string is not in UTF-8");
    return text.find('\xff') == text.npos ? autoreleased(new String(text)) : 0;
  }
};

struct Error : Object {
  explicit Error(std::string text) : Object("NSError"), text(std::move(text)) {}

  Word answer(Message& message) override {
    if (message.is("localizedDescription")) return autoreleased(new String(text));
    return Object::answer(message);
  }

  std::string text;
};

// Sets the `error:` argument, which comes next.
inline void give_error(Message& message, const std::string& text) {
  if (Word* error = message.next<Word*>()) *error = autoreleased(new Error(text));
}

struct Array : Object {
  Array() : Object("NSArray") {}

  Word answer(Message& message) override {
    if (message.is("count")) return items.size();
    if (!message.is("objectAtIndex:")) return Object::answer(message);
    const Word index = message.next();
    return require(index < items.size(), "an index is outside an array") ? Word(items[index]) : 0;
  }

  void dealloc() override {
    for (Object* item : items) item->release();
  }

  std::vector<Object*> items;
};

// It is its own class too.
struct ProcessInfo : Object {
  struct Version {
    Word major, minor, patch;
  };

  ProcessInfo() : Object("NSProcessInfo", true) {}

  Word answer(Message& message) override {
    if (message.is("processInfo")) return Word(this);
    if (message.is("isOperatingSystemAtLeastVersion:")) {
      const auto [major, minor, patch] = message.next<Version>();
      return macos() > major || (macos() == major && minor == 0 && patch == 0);
    }
    if (!message.is("operatingSystemVersionString")) return Object::answer(message);
    const std::string build = text_setting("BUILD", "24A335");
    return autoreleased(
        new String("Version " + std::to_string(macos()) + ".0 (Build " + build + ")"));
  }
};
