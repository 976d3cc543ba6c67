#include "kernels/avx_vnni/isa.h"
#include "kernels/table.h"

namespace ouzel {

extern constexpr Kernels kAvxVnniKernels = Table<AvxVnni>::kKernels;

}  // namespace ouzel
