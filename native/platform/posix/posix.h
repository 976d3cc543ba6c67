// The calls that POSIX lacks, which Linux and macOS each supply. They also have their own
// `decommit`, `prefer_speed`, `prefer_prompt_waking` and `offer_core`.
#pragma once

#include "platform/system.h"

namespace ouzel::system {

int open_direct(const char* path);  // a descriptor, or -1
void stop_direct(int descriptor);
void stop_read_ahead(int descriptor);
void drop_cached(int descriptor, uint64_t offset, size_t bytes);
void make_cold(int descriptor);

void advise_reserved(void* start, size_t bytes, bool huge_pages);
void advise_committed(void* start);

}  // namespace ouzel::system
