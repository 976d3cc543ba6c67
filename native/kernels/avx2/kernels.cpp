#include "kernels/avx2/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kAvx2Kernels = Table<Avx2>::kKernels;

}  // namespace ouzel
