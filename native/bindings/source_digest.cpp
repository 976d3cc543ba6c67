// This is a file of its own, since a change to any source has it compiled again.
#include "bindings/source_digest.h"

namespace ouzel {

const char* source_digest() { return OUZEL_SOURCE_DIGEST; }

}  // namespace ouzel
