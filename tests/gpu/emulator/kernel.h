// Between the emulated driver and the modules that it loads.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t kMostSharedBytes = 63 << 10;  // what Turing has beside a little static memory

struct Dim {
  unsigned x, y, z;
};

struct Job {
  Dim grid;
  unsigned threads, shared_bytes;
  std::vector<char> arguments[2];
};

struct Kernel {
  size_t argument_bytes[2];
  unsigned most_threads;
  void (*run)(const Job&);
};

inline void require(bool holds, const char* fault) {
  if (!holds) std::fprintf(stderr, "emulated GPU: %s\n", fault), std::abort();
}
