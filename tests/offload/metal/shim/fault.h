// How a kernel's process reports a broken rule.
#pragma once

#include <unistd.h>

#include <cstdio>

[[noreturn]] inline void fault(const char* format, auto... values) {
  char line[256];
  std::snprintf(line, sizeof line, format, values...);
  dprintf(STDERR_FILENO, "%s\n", line);
  _exit(1);
}
