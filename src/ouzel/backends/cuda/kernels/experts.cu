// What a batch of experts needs besides its products.
#include "exact.cuh"
#include "strips.cuh"

struct Nothing {
  int unused;
};

// Copies the posted tasks to the GPU, a block for each. A DMA copy would wait behind the experts.
KERNEL(fetch_tasks, 128, 1, Nothing) {
  const int* posted = reinterpret_cast<const int*>(step.posted_tasks + blockIdx.x);
  const bool has_word = threadIdx.x < sizeof(Task) / sizeof(int);
  const int word = has_word ? posted[threadIdx.x] : 0;
  await_inputs();
  if (has_word) reinterpret_cast<int*>(step.tasks + blockIdx.x)[threadIdx.x] = word;
}

struct Activate {
  Value gate, up, strips;  // for each pick
  int top, hidden;
  int stride;  // 2 where gate and up alternate
  int for_floats;
  Gating gating;
};

// The experts' gated activation, packed for their down matrix. The grid is [a task's picks, tasks].
KERNEL(activate, 512, 1, Activate) {
  admit_product();
  const Task& task = step.tasks[blockIdx.y];  // the product before has waited for it
  const int count = task.count, pick = task.picks[blockIdx.x];
  await_inputs();
  if (blockIdx.x >= count) return;
  const auto own = [&](Value value) { return at_pick(step, value, pick, op.top); };
  const float *gate = own(op.gate), *up = own(op.up);
  pack(1, op.hidden, threadIdx.x, blockDim.x, op.for_floats, own(op.strips), [&](int, int first) {
    return Columns<4>::of([&](int i) {
      const int index = min(first + i, op.hidden - 1) * op.stride;
      const float value = op.gating(up[index], gate[index]);
      return first + i < op.hidden ? value : 0;
    });
  });
}

struct Import {
  Value results;   // for each pick
  int top, width;  // a multiple of four
};

// Copies the results of the picks that the CPU has computed, a block for each.
KERNEL(import_results, 1024, 1, Import) {
  const int pick = step.imported_picks[blockIdx.x];
  const float* result = step.imported + blockIdx.x * op.width;
  const auto fetch = [&](int column) {
    return column < op.width ? Columns<4>::at(result, column) : Columns<4>{};
  };
  Columns<4> some = fetch(4 * threadIdx.x);
  await_inputs();
  for (int column = 4 * threadIdx.x; column < op.width; some = fetch(column += 4 * blockDim.x)) {
    some.store(at_pick(step, op.results, pick, op.top), column);
  }
}
