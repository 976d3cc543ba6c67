#include <cstdio>
#include <fstream>
#include <map>

#include "tests/check.h"

namespace ouzel::test {
namespace {

auto& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

}  // namespace

bool add(const char* name, void (*body)()) { return tests().emplace(name, body).second; }

std::vector<uint8_t> random_weights(size_t bytes, std::mt19937& random) {
  std::vector<uint8_t> weights(bytes);
  for (uint8_t& byte : weights) byte = random() & 0xbb;
  return weights;
}

TemporaryFile::TemporaryFile(std::vector<uint8_t> contents)
    : contents(std::move(contents)),
      path(std::filesystem::temp_directory_path() /
           ("ouzel-test-" + std::to_string(std::random_device()()))) {
  path += u8"-modèle-模型";  // on Windows, this is lost by whatever makes a narrow string of it
  write(this->contents.size());
}

TemporaryFile::~TemporaryFile() { std::filesystem::remove(path); }

void TemporaryFile::write(size_t bytes) const {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(contents.data()), bytes);
}

}  // namespace ouzel::test

int main() {
  size_t failed = 0;
  for (const auto& [name, body] : ouzel::test::tests()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::printf("FAILED %s: %s\n", name.c_str(), error.what());
      ++failed;
    }
  }
  std::printf("%zu passed, %zu failed\n", ouzel::test::tests().size() - failed, failed);
  return failed > 0;
}
