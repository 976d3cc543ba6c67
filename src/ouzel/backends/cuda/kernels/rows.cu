// The kernels that need no weights. Light ops that follow each other share one launch.
#include "route.cuh"

constexpr int kMostOps = 12, kMostFields = 19;

// In the order of `RowOp` in launches.py.
enum Kind {
  kSlice,
  kAdd,
  kMultiplyAdd,
  kSoftCap,
  kGate,
  kNorm,
  kRotation,
  kRope,
  kStoreKv,
  kConv1d,
  kPack,
  kMoeSum,
  kRoute
};

struct RowOp {
  int kind;
  int fields[kMostFields];

  template <class Op, class Own>
  INLINE void run(Own row) const {
    static_assert(sizeof(Op) <= sizeof(fields));
    const Op op = *reinterpret_cast<const Op*>(fields);
    op.run(row);
  }
};

struct RowOps {
  int arena, count;
  RowOp ops[kMostOps];
};

template <int kStep>
INLINE void run_all(const Step& step, const RowOps& all) {
  // Arguments are in no cache at first, so they are fetched together rather than one by one.
  __shared__ RowOp ops[kMostOps];
  for (int i = threadIdx.x / kWarp; i < all.count; i += blockDim.x / kWarp) {
    if (lane() <= kMostFields) {
      reinterpret_cast<int*>(ops + i)[lane()] = reinterpret_cast<const int*>(all.ops + i)[lane()];
    }
  }
  const OwnRow<kStep> row = {step, all.arena};
  for (const RowOp* op = ops; op < ops + all.count; ++op) {
    __syncthreads();
    // clang-format off
    switch (op->kind) {
      case kSlice: op->run<Slice>(row); break;
      case kAdd: op->run<Add>(row); break;
      case kMultiplyAdd: op->run<MultiplyAdd>(row); break;
      case kSoftCap: op->run<SoftCap>(row); break;
      case kGate: op->run<Gate>(row); break;
      case kNorm: op->run<Norm>(row); break;
      case kRotation: op->run<Rotation>(row); break;
      case kRope: op->run<Rope>(row); break;
      case kStoreKv: op->run<StoreKv>(row); break;
      case kConv1d: op->run<CausalConv1d>(row); break;
      case kPack: op->run<Pack>(row); break;
      case kMoeSum: op->run<MoeSum>(row); break;
      case kRoute: op->run<Route>(row); break;
    }
    // clang-format on
  }
}

KERNEL(rows_by_1, 1024, 1, RowOps) { run_all<1>(step, op); }
KERNEL(rows_by_4, 1024, 1, RowOps) { run_all<4>(step, op); }

struct Nothing {
  int unused;
};

// Copies the posted tasks to the GPU, a block for each. A DMA copy would wait behind the experts.
KERNEL(fetch_tasks, 128, 1, Nothing) {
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

// The experts' gated activation, packed for their down matrix. The grid is [a task's picks, tasks].
KERNEL(activate, 256, 1, Activate) {
  const Task& task = step.tasks[blockIdx.y];
  if (blockIdx.x >= task.count) return;
  const auto own = [&](Value value) {
    return at_pick(step, value, task.picks[blockIdx.x], op.top);
  };
  const float *gate = own(op.gate), *up = own(op.up);
  pack(op.hidden, op.for_floats, own(op.strips), [&](int first) {
    return Columns<4>::of([&](int i) {
      const int index = min(first + i, op.hidden - 1) * op.stride;
      const float value = op.gating(up[index], gate[index]);
      return first + i < op.hidden ? value : 0;
    });
  });
}
