// Memory on the GPU, and pinned RAM. Nothing may be in use while it is given back.
#pragma once

#include <span>
#include <vector>

#include "gpu/driver.h"
#include "platform/region.h"

namespace ouzel::gpu {

// Reserved addresses on the GPU. They stay the same as it is resized, so CUDA graphs stay valid.
class DeviceRegion {
 public:
  static constexpr size_t kGranuleBytes = 2 << 20;

  DeviceRegion(const Driver& driver, size_t reserved_bytes);
  ~DeviceRegion();
  DeviceRegion(const DeviceRegion&) = delete;

  Address data() const { return data_; }

  // Each does nothing if the size would move the other way.
  void shrink(size_t bytes);
  void grow(size_t bytes);
  // Far quicker than grow(), but a shrink() then gives all of the piece back.
  void grow_in_one_piece(size_t bytes);

 private:
  void add(size_t bytes);

  const Driver& driver_;
  Address data_;
  size_t reserved_bytes_, size_ = 0;
  std::vector<size_t> pieces_;
};

// Ranges of RAM that are pinned, for the GPU to copy from and to. A copy must lie within one.
class Pins {
 public:
  explicit Pins(const Driver& driver) : driver_(driver) {}
  ~Pins() { shrink(0); }
  Pins(const Pins&) = delete;

  void shrink(size_t count);
  void grow(size_t count, const auto& place_of) {
    while (starts_.size() < count) add(place_of(starts_.size()));
  }

 private:
  void add(std::span<uint8_t> place);

  const Driver& driver_;
  std::vector<uint8_t*> starts_;
};

// Pinned RAM that kernels read and write directly. here() is the host's address, there() theirs.
class Mapped {
 public:
  Mapped(const Driver& driver, size_t bytes);

  template <class T = uint8_t>
  T* here() const {
    return reinterpret_cast<T*>(region_.data());
  }

  template <class T = uint8_t>
  T* there() const {
    return reinterpret_cast<T*>(address_);
  }

 private:
  Region region_;
  Pins pins_;
  Address address_;
};

}  // namespace ouzel::gpu
