#include "store/eviction_policy.h"

#include <cmath>

#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kExperts = 8;

// A step in which every layer picks the same, one expert for each row.
void step(EvictionPolicy& policy, size_t layers, const std::vector<int32_t>& picks) {
  policy.begin_step(picks.size());
  for (size_t layer = 0; layer < layers; ++layer) {
    policy.observe(layer, picks.data(), picks.size(), 1);
  }
}

}  // namespace

TEST(the_expert_that_followed_a_similar_row_scores_highest) {
  EvictionPolicy policy({kExperts});
  step(policy, 1, {0, 1, 2, 3, 4, 5, 6, 7});
  for (int32_t row = 0; row < 300; ++row) {
    step(policy, 1, {row % int32_t(kExperts)});
    const size_t next = (row + 1) % kExperts;
    for (size_t id = 0; id < kExperts; ++id) {
      CHECK(id == next || policy.score(id) < policy.score(next));
    }
  }
}

TEST(an_expert_scores_more_the_sooner_its_layer_runs) {
  EvictionPolicy policy({kExperts, kExperts, kExperts});
  for (int row = 0; row < 20; ++row) step(policy, 3, {0});
  step(policy, 1, {0});
  CHECK(policy.score(kExperts) > policy.score(2 * kExperts));
  CHECK(policy.score(2 * kExperts) > policy.score(0));
}

TEST(uses_from_long_ago_still_rank_idle_experts) {
  EvictionPolicy policy({kExperts});
  for (int32_t id : {1, 1, 1, 2}) step(policy, 1, {id});
  for (int row = 0; row < 1000; ++row) step(policy, 1, {0});
  CHECK(policy.score(1) > policy.score(2) && policy.score(2) > policy.score(3));
}

TEST(a_new_topic_overtakes_an_old_one) {
  EvictionPolicy policy({kExperts});
  for (int row = 0; row < 1000; ++row) step(policy, 1, {0});
  for (int row = 0; row < 8; ++row) step(policy, 1, {1});
  CHECK(policy.score(1) > policy.score(0));
}

TEST(scores_stay_finite_under_any_steps) {
  const std::vector<size_t> experts = {5, 1, 33, 512}, tops = {2, 1, 8, 10};
  const std::vector<size_t> step_rows = {0, 1, 1, 1, 2, 127, 128, 129, 700};
  EvictionPolicy policy(experts);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const size_t all = step_rows[random() % step_rows.size()];
    policy.begin_step(all);
    const size_t layers = round % 7 == 0 ? 2 : experts.size();  // a step may be interrupted
    for (size_t layer = 0; layer < layers; ++layer) {
      const size_t rows = layer + 1 == experts.size() ? std::min<size_t>(all, round % 3) : all;
      std::vector<int32_t> picks(rows * tops[layer]);
      for (int32_t& id : picks) id = int32_t(random() % experts[layer]);
      policy.observe(layer, picks.data(), rows, tops[layer]);
    }
    for (size_t expert = 0; expert < 5 + 1 + 33 + 512; ++expert) {
      CHECK(std::isfinite(policy.score(expert)));
    }
  }
}

}  // namespace ouzel::test
