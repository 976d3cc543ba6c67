// The expert cache's eviction policy. An expert's score is its chance of being picked soon, divided
// by the number of layers until its own runs again.
//
// Most of that chance is a nearest-neighbour prediction. Text repeats its patterns, so past rows
// that were routed like the newest one are looked up, and the rows that followed them vote for
// their picks. How often an expert was used, lately and in the long run, makes up the rest.
//
// LRU would not do. Layers run in a cycle, so once a token's experts outnumber the slots, the least
// recently used expert is always the next one needed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ouzel {

class EvictionPolicy {
 public:
  // Experts are numbered through all layers, in order.
  explicit EvictionPolicy(const std::vector<size_t>& experts_by_layer);

  void begin_step(size_t rows);

  // Takes a layer's picks, once in each step and before its misses evict anything. They are
  // [rows][top], with ids within the layer. Fewer rows than the step has are taken to be its last.
  void observe(size_t layer, const int32_t* picks, size_t rows, size_t top);

  // The expert with the lowest score is evicted.
  float score(size_t expert) const { return chances_[expert] * inverse_waits_[layer_of_[expert]]; }

 private:
  static constexpr size_t kHistoryRows = 128;
  using ByAge = std::array<float, kHistoryRows>;  // the newest row has age 0

  struct Layer {
    size_t first_expert, experts, top = 0;
    float counted_rows = 0;           // that the frequencies are the mean of
    std::vector<uint16_t> history{};  // a ring of picks, [kHistoryRows][top]; `experts` means none
  };

  size_t place(const Layer& layer, size_t age) const {
    return (now_ - age) % kHistoryRows * layer.top;
  }

  void record_picks(Layer& layer, const int32_t* picks, size_t rows, size_t top);
  void update_frequencies(Layer& layer, const int32_t* picks, size_t rows);
  void update_similarities(const Layer& layer);
  ByAge votes() const;
  void update_chances(const Layer& layer);

  float similarity_rate_;  // the weight of one layer in the moving mean of similarities
  std::vector<Layer> layers_;
  std::vector<float> inverse_waits_;  // by layer: 1 / the layers until it runs again
  std::vector<uint32_t> layer_of_;
  std::vector<float> frequencies_, chances_;  // by expert
  std::vector<float> scratch_;                // by id within a layer, and one more for "none"
  ByAge similarities_;                        // to the newest row, over the last few layers
  size_t now_ = 0, step_rows_ = 0;            // rows so far, and in this step
};

}  // namespace ouzel
