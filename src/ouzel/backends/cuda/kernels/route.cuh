// The router: choosing a row's experts, and writing them straight to the host's memory.
#pragma once

#include "columns.cuh"

template <int kCount>  // of experts
struct Route {
  enum { kSoftmax, kSigmoid, kRootOfSoftplus };

  Value scores, weights;
  int first_choice;  // the index in step.choices of its first pick
  int scoring, normalizes, groups, kept_groups;
  int score_biases, choice_biases, scales, table;  // offsets among the constants

  RUN {
    __shared__ float merits[kCount], plain[kCount];  // with the choice's biases, and without
    __shared__ int best[kCount];
    const int top = weights.width;
    for (int i = threadIdx.x; i < kCount; i += Own::kThreads) {
      const float merit = (plain[i] = weight(row, i)) + row.constant(choice_biases, i, 0);
      merits[i] = merit == merit ? merit : never();
    }
    __syncthreads();
    if (kept_groups < groups) drop_groups(merits, reinterpret_cast<float*>(best));
    if (table == kNone) {
      if (threadIdx.x < kWarp) choose(merits, best);
    } else {
      for (int i = threadIdx.x; i < top; i += Own::kThreads) {
        best[i] = row.step.constants[table + row.facts().token * top + i];
      }
    }
    __syncthreads();
    if (row.step.slots) make_tasks<Own::kThreads>(row.step, best, row.index() * top);
    if (threadIdx.x >= kWarp) return;

    const auto odds = [&](int i) {
      return scoring == kSoftmax ? expf(plain[i] - plain[best[0]]) : plain[i];
    };
    float total = 0;
    for (int i = lane(); i < (normalizes ? top : kCount); i += kWarp) {
      total += odds(normalizes ? best[i] : i);
    }
    total = normalizes || scoring == kSoftmax ? sum_lanes<kWarp>(total) + 1e-20f : 1;
    for (int rank = lane(); rank < top; rank += kWarp) {
      const float share = odds(best[rank]) / total * row.constant(scales, best[rank], 1);
      row[weights][rank] = share;
      Choice* choice = row.step.choices + first_choice + row.index() * top + rank;
      *reinterpret_cast<volatile unsigned long long*>(choice) =
          best[rank] | (unsigned long long)__float_as_uint(share) << 32;
    }
  }

  // With every expert on the GPU, each pick becomes a task without the host's help. The last warps
  // do it, since the first has other work.
  template <int kThreads>
  INLINE void make_tasks(const Step& step, const int* best, int first_pick) const {
    for (int rank = (kThreads - 1 - threadIdx.x) / kWarp; rank < weights.width;
         rank += kThreads / kWarp) {
      Task& task = step.tasks[first_pick + rank];
      if (lane() < 3) task.parts[lane()] = step.slots[best[rank]].parts[lane()];
      if (lane() == 3) task.expert = best[rank], task.count = 1, task.picks[0] = first_pick + rank;
    }
  }

  static INLINE float never() { return __uint_as_float(0xff800000); }

  // An expert's weight, which for a softmax is still a logit.
  template <class Own>
  INLINE float weight(Own row, int expert) const {
    const float score = row[scores][expert] + row.constant(score_biases, expert, 0);
    return scoring == kSoftmax   ? score
           : scoring == kSigmoid ? sigmoid(score)
                                 : sqrtf(softplus(score));
  }

  // How many values come before values[own]. Ties go to the lower id.
  static INLINE int count_before(const float* values, int count, int own) {
    int before = 0;
    for (int i = 0; i < count; ++i)
      before += i < own ? values[i] >= values[own] : values[i] > values[own];
    return before;
  }

  // A warp takes the best that is left, again and again. Ties go to the lower id.
  INLINE void choose(float* merits, int* best) const {
    constexpr int kEach = (kCount + kWarp - 1) / kWarp;
    for (int id = lane(); id < kCount; id += kWarp)
      merits[id] = __uint_as_float(rank_of(merits[id]));
#pragma unroll 1
    for (int place = 0; place < weights.width; ++place) {
      Rank own = 0;
      int own_id = 0;
#pragma unroll 16
      for (int i = 0; i < kEach; ++i) {
        const int id = i * kWarp + lane();
        const Rank rank = id < kCount ? __float_as_uint(merits[id]) : 0;
        if (rank > own) own = rank, own_id = id;
      }
      const Rank most = max_warp(own);
      const int id = kCount - max_warp(own == most ? kCount - own_id : 0);
      if (id % kWarp == lane()) best[place] = id, merits[id] = 0;
    }
  }

  // Group-limited routing. A group scores the sum of its best two experts, and the experts of all
  // but the best groups are ruled out.
  INLINE void drop_groups(float* merits, float* worths) const {
    const int size = scores.width / groups;
    for (int group = threadIdx.x; group < groups; group += blockDim.x) {
      float first = never(), second = never();
      for (int i = group * size; i < (group + 1) * size; ++i) {
        second = fmaxf(second, fminf(first, merits[i])), first = fmaxf(first, merits[i]);
      }
      worths[group] = first + second;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < scores.width; i += blockDim.x) {
      if (count_before(worths, groups, i / size) >= kept_groups) merits[i] = never();
    }
    __syncthreads();
  }
};
