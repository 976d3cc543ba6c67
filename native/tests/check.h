// Just enough of a test framework. These tests exist to be run under sanitizers; the Python tests
// compare results with independent answers.
#pragma once

#include <filesystem>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.h"
#include "platform/watch.h"

namespace ouzel::test {

bool add(const char* name, void (*body)());

#define TEST(name)                                   \
  static void name();                                \
  static const bool name##_added = add(#name, name); \
  static void name()

#define CHECK(claim) \
  if (!(claim)) throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": " #claim)

template <class Error>
bool throws(const auto& body) {
  try {
    body();
  } catch (const Error&) {
    return true;
  }
  return false;
}

inline Watch quiet_watch() {
  return Watch([](double) {});
}

// Random bytes that make small, finite weights of any type: no exponent is large.
std::vector<uint8_t> random_weights(size_t bytes, std::mt19937& random);

// Some form of the scales of a type, should it have them apart.
inline Groups random_groups(const WeightType& type, std::mt19937& random) {
  if (type.name == "FP4_16") return {16, FloatType::kE4M3, 1, 0, false};
  return {32, FloatType(random() % 3)};
}

struct TemporaryFile {
  explicit TemporaryFile(std::vector<uint8_t> contents);
  ~TemporaryFile();
  void write(size_t bytes) const;  // the first so many of the contents

  std::vector<uint8_t> contents;
  std::filesystem::path path;
};

}  // namespace ouzel::test
