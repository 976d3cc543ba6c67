// Loading shared libraries that may be absent. A library is never closed again.
#pragma once

namespace ouzel {

// Both return null for what they cannot find.
void* open_library(const char* name);
void* find_symbol(void* library, const char* name);

}  // namespace ouzel
