// The GPU's kernels, which give the bits of the CPU's in native/kernels. compile.py turns them into
// SPIR-V and Metal source. No operation may be fused, split or reordered.
#include "../tasks.h"
#include "safety.slang"
#include "weights.slang"
#include "grids.slang"
#include "product.slang"
#include "attention.slang"

[[vk::push_constant]] ConstantBuffer<Launch> launch;

groupshared uint is_claimed;
groupshared Atomic<uint> declines;

// The CPU may claim a task at any moment, so one thread looks for all.
bool begin_task(uint task, uint thread) {
  if (thread == 0) {
    Mark* mark = (Mark*)launch.marks + task;
    is_claimed = mark->is_claimed;
    if (is_claimed == 0) mark->progress = kBegun;
    declines.store(0);
  }
  GroupMemoryBarrierWithGroupSync();
  return is_claimed == 0;
}

void end_task(uint task, uint thread) {
  if (has_met_hazard) declines.or(1);
  GroupMemoryBarrierWithGroupSync();
  if (thread == 0) ((Mark*)launch.marks)[task].progress = declines.load() != 0 ? kDeclined : kDone;
}

[shader("compute")] [numthreads(kGroupThreads, 1, 1)]
void multiply(uint3 group: SV_GroupID, uint thread: SV_GroupIndex) {
  if (!begin_task(group.x, thread)) return;
  run_product(((ProductTask*)launch.tasks)[group.x], thread);
  end_task(group.x, thread);
}

[shader("compute")] [numthreads(kGroupThreads, 1, 1)]
void attend(uint3 group: SV_GroupID, uint thread: SV_GroupIndex) {
  if (!begin_task(group.x, thread)) return;
  run_attention<PagedCache>(((AttentionTask*)launch.tasks)[group.x], thread);
  end_task(group.x, thread);
}

[shader("compute")] [numthreads(kGroupThreads, 1, 1)]
void attend_latent(uint3 group: SV_GroupID, uint thread: SV_GroupIndex) {
  if (!begin_task(group.x, thread)) return;
  run_attention<LatentCache>(((AttentionTask*)launch.tasks)[group.x], thread);
  end_task(group.x, thread);
}
