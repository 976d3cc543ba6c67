// The kernels that need no weights. Light ops that follow each other share one launch.
#include "route.cuh"

constexpr int kMostOps = 12, kMostFields = 19;

// In the order of `RowOp` in launches.py.
enum Kind {
  kTake,
  kAdd,
  kMultiplyAdd,
  kSoftCap,
  kGate,
  kNorm,
  kRotation,
  kRope,
  kKeep,
  kConvolve,
  kPack,
  kMix,
  kRoute
};

struct RowOp {
  int kind;
  int fields[kMostFields];

  template <class Op>
  INLINE void run(OwnRow row) const {
    static_assert(sizeof(Op) <= sizeof(fields));
    reinterpret_cast<const Op*>(fields)->run(row);
  }
};

struct RowOps {
  int arena, count;
  RowOp ops[kMostOps];
};

KERNEL(rows, 1024, RowOps) {
  const OwnRow row = {step, op.arena};
  for (int i = 0; i < op.count; ++i) {
    const RowOp& each = op.ops[i];
    // clang-format off
    switch (each.kind) {
      case kTake: each.run<Take>(row); break;
      case kAdd: each.run<Add>(row); break;
      case kMultiplyAdd: each.run<MultiplyAdd>(row); break;
      case kSoftCap: each.run<SoftCap>(row); break;
      case kGate: each.run<Gate>(row); break;
      case kNorm: each.run<Norm>(row); break;
      case kRotation: each.run<Rotation>(row); break;
      case kRope: each.run<Rope>(row); break;
      case kKeep: each.run<Keep>(row); break;
      case kConvolve: each.run<Convolve>(row); break;
      case kPack: each.run<Pack>(row); break;
      case kMix: each.run<Mix>(row); break;
      case kRoute: each.run<Route>(row); break;
    }
    // clang-format on
    __syncthreads();
  }
}

struct Nothing {
  int unused;
};

// A block for each task. A copy engine would keep them waiting behind the experts.
KERNEL(fetch_tasks, 128, Nothing) {
  const int* posted = reinterpret_cast<const int*>(step.posted_tasks + blockIdx.x);
  if (threadIdx.x < sizeof(Task) / sizeof(int)) {
    reinterpret_cast<int*>(step.tasks + blockIdx.x)[threadIdx.x] = posted[threadIdx.x];
  }
}

struct Activate {
  Value gate, up, strips;  // for each pick
  int top, hidden;
  int stride;  // 2 where gate and up alternate
  int for_floats;
  Gating gating;
};

// The grid is [a task's picks, tasks].
KERNEL(activate, 256, Activate) {
  const Task& task = step.tasks[blockIdx.y];
  if (blockIdx.x >= task.count) return;
  const auto own = [&](Value value) {
    return at_pick(step, value, task.picks[blockIdx.x], op.top);
  };
  pack(op.hidden, op.for_floats, own(op.strips), [&, gate = own(op.gate), up = own(op.up)](int i) {
    return op.gating(up[i * op.stride], gate[i * op.stride]);
  });
}
