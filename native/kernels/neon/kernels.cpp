#include "kernels/neon/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kNeonKernels = Table<Neon>::kKernels;

}  // namespace ouzel
