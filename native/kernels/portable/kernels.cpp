#include "kernels/portable/isa.h"
#include "kernels/table.h"

namespace ouzel {

#if defined(__aarch64__) || defined(__FP_FAST_FMAF)
constexpr bool kAlwaysHasFma = true;
#else
constexpr bool kAlwaysHasFma = false;
#endif

extern constexpr Kernels kPortableKernels = Table<Portable<kAlwaysHasFma>>::kKernels;

}  // namespace ouzel
