// The CUDA graphs of the shapes of step that have come lately. With drafts, several take turns.
#pragma once

#include <list>

#include "gpu/frame.h"

namespace ouzel::gpu {

class Graphs {
 public:
  static constexpr size_t kEach = 3;  // for a segment: all of it, its experts, and the rest

  // All that the launches of a step of few rows depend on.
  struct Shape {
    const Pass* pass;
    Counts counts;
    size_t first_tile;
    Modes modes;
    bool operator==(const Shape&) const = default;
  };

  // The shape's graphs, null until they are captured. Capturing costs a few steps'
  // time, so a shape gets none until it comes again.
  std::vector<Graph>* find(const Shape& shape) {
    const auto found = std::ranges::find(latest_, shape, &Entry::shape);
    if (found == latest_.end()) {
      if (latest_.size() == kMostShapes) latest_.pop_back();
      latest_.push_front({shape, std::vector<Graph>(kEach * shape.pass->size())});
      return nullptr;
    }
    latest_.splice(latest_.begin(), latest_, found);
    return &found->graphs;
  }

 private:
  static constexpr size_t kMostShapes = 6;  // the driver keeps a few MB for each

  struct Entry {
    Shape shape;
    std::vector<Graph> graphs;
  };

  std::list<Entry> latest_;
};

}  // namespace ouzel::gpu
