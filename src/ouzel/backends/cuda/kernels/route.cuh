// The router: choosing a row's experts, and writing them straight to the host's memory.
#pragma once

#include "row_ops.cuh"

struct Route {
  static constexpr int kMostExperts = 4096;
  enum { kSoftmax, kSigmoid, kRootOfSoftplus };

  Value scores, weights;
  int first_choice;  // the index in step.choices of its first pick
  int scoring, normalizes, groups, kept_groups;
  int score_biases, choice_biases, scales;  // offsets among the constants

  RUN {
    __shared__ float merits[kMostExperts];
    __shared__ int best[kMostExperts];
    const int count = scores.width, top = weights.width;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const float merit = weight(row, i) + row.constant(choice_biases, i, 0);
      merits[i] = merit == merit ? merit : never();
    }
    __syncthreads();
    if (kept_groups < groups) drop_groups(merits, reinterpret_cast<float*>(best));
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      if (const int rank = rank_of(merits, count, i); rank < top) best[rank] = i;
    }
    __syncthreads();

    const float most = weight(row, best[0]);
    const auto odds = [&](int i) {
      return scoring == kSoftmax ? expf(weight(row, i) - most) : weight(row, i);
    };
    if (threadIdx.x >= kWarp) return;
    float total = 0;
    for (int i = lane(); i < (normalizes ? top : count); i += kWarp) {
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
  static INLINE int rank_of(const float* values, int count, int own) {
    const float value = values[own];
    int rank = 0;
#pragma unroll 8
    for (int i = 0; i < count; ++i) rank += values[i] > value || (values[i] == value && i < own);
    return rank;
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
      if (rank_of(worths, groups, i / size) >= kept_groups) merits[i] = never();
    }
    __syncthreads();
  }
};
