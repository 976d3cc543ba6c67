// Shared libraries that may be absent. One that has been opened stays so.
#pragma once

namespace ouzel {

// Both give null for what they cannot find.
void* open_library(const char* name);
void* find_symbol(void* library, const char* name);

}  // namespace ouzel
