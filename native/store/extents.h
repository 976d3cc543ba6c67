// Where weights lie in their files, and where a direct read puts them in their buffer, or place.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/kernels.h"
#include "platform/file.h"

namespace ouzel {

struct Extent {
  size_t file;
  uint64_t offset;
  size_t bytes;

  // How far into their place the bytes land, since tensors are not aligned in their files.
  size_t lead() const { return offset % kReadAlignment; }
  size_t read_bytes() const { return round_up(lead() + bytes, kReadAlignment); }
  // The size of a place that can take the bytes, whatever their offset in the file.
  size_t place_bytes() const {
    return round_up(bytes + kOverreadBytes, kReadAlignment) + kReadAlignment;
  }
};

// Some rows of a matrix, in one plane or in three: their codes, scales and offsets. An expert's
// biases may come last. The places of the planes follow each other.
using Extents = std::vector<Extent>;
using Planes = std::array<const uint8_t*, 4>;

inline size_t place_bytes(const Extents& extents) {
  size_t total = 0;
  for (const Extent& extent : extents) total += extent.place_bytes();
  return total;
}

inline size_t largest_place(const std::vector<Extents>& tiles) {
  size_t largest = 0;
  for (const Extents& tile : tiles) largest = std::max(largest, place_bytes(tile));
  return largest;
}

// Where each plane starts once it has been read into `place`.
inline Planes locate(const Extents& extents, const uint8_t* place) {
  Planes planes = {};
  for (size_t i = 0; i < extents.size(); place += extents[i++].place_bytes()) {
    planes.at(i) = place + extents[i].lead();
  }
  return planes;
}

}  // namespace ouzel
