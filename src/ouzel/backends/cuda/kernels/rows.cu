// The light ops. Those that follow each other share a kernel, which row_kernels.py writes.
#include "route.cuh"
#include "row_ops.cuh"
#include "state_ops.cuh"
#include "stream_ops.cuh"
#include "vision_ops.cuh"

// The fields of a kernel's ops, in order.
template <int kCount>
struct Words {
  int words[kCount];
};

// Asks early for constants that an op will read. The first row's blocks do it for all.
INLINE void fetch_constants(const Step& step, int first, int count) {
  const int index = (blockIdx.z * blockDim.x + threadIdx.x) * 32;  // one for each cache line
  if (blockIdx.x == 0 && index < count) prefetch(step.constants + first + index);
}

#include "generated.cuh"
