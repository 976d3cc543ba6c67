// The calls that POSIX lacks, which Linux and macOS each supply. They also have their own
// `decommit`, `prefer_speed` and `prefer_prompt_waking`.
#pragma once

#include "platform/system.h"

namespace ouzel::system {

int open_direct(const char* path);  // a descriptor, or -1
void stop_direct(int descriptor);
void stop_read_ahead(int descriptor);
void drop_cached(int descriptor, uint64_t offset, size_t bytes);

void advise_reserved(void* start, size_t bytes, bool huge_pages);

}  // namespace ouzel::system
