#pragma once

namespace ouzel {

// A digest of the native core's sources, which is the same whatever machine it was built for.
const char* source_digest();

}  // namespace ouzel
