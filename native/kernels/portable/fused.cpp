// The portable kernels again, for those x86 CPUs that have a fused multiply-add.
#include "kernels/portable/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kFusedPortableKernels = Table<Portable<true>>::kKernels;

}  // namespace ouzel
