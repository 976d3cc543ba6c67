#include "platform/library.h"

#include <windows.h>

namespace ouzel {

// Never from the working directory, where anyone may have put a file of that name.
void* open_library(const char* name) {
  return LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace ouzel
