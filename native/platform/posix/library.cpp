#include "platform/library.h"

#include <dlfcn.h>

namespace ouzel {

void* open_library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace ouzel
