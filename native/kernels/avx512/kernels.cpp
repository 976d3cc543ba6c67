#include "kernels/avx512/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kAvx512Kernels = Table<Avx512>::kKernels;

}  // namespace ouzel
