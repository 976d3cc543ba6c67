#include "kernels/portable/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kPortableKernels = Table<Portable>::kKernels;

}  // namespace ouzel
