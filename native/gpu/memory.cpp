#include "gpu/memory.h"

#include "kernels/kernels.h"

namespace ouzel::gpu {
namespace {

constexpr unsigned kMapped = 2;

size_t whole(size_t bytes) { return round_up(bytes, DeviceRegion::kGranuleBytes); }

}  // namespace

DeviceRegion::DeviceRegion(const Driver& driver, size_t reserved_bytes)
    : driver_(driver), reserved_bytes_(whole(reserved_bytes + 1)) {
  driver_.check(driver_.cuMemAddressReserve(&data_, reserved_bytes_, kGranuleBytes, nullptr, 0));
}

DeviceRegion::~DeviceRegion() {
  shrink(0);
  driver_.cuMemAddressFree(data_, reserved_bytes_);
}

void DeviceRegion::shrink(size_t bytes) {
  for (; size_ > whole(bytes); pieces_.pop_back()) {
    size_ -= pieces_.back();
    driver_.cuMemUnmap(data_ + size_, pieces_.back());
  }
}

void DeviceRegion::grow(size_t bytes) {
  while (size_ < bytes) add(kGranuleBytes);
}

void DeviceRegion::grow_in_one_piece(size_t bytes) {
  if (size_ < bytes) add(whole(bytes) - size_);
}

void DeviceRegion::add(size_t bytes) {
  if (size_ + bytes > reserved_bytes_) throw std::logic_error("a pool outgrew its addresses");
  const Allocation allocation;
  const Access access;
  uint64_t piece;
  driver_.check(driver_.cuMemCreate(&piece, bytes, &allocation, 0));
  int status = driver_.cuMemMap(data_ + size_, bytes, 0, piece, 0);
  driver_.cuMemRelease(piece);  // it lasts until it is unmapped
  driver_.check(status);
  if ((status = driver_.cuMemSetAccess(data_ + size_, bytes, &access, 1)) != 0) {
    driver_.cuMemUnmap(data_ + size_, bytes);
    driver_.check(status);
  }
  pieces_.push_back(bytes);
  size_ += bytes;
}

void Pins::shrink(size_t count) {
  for (; starts_.size() > count; starts_.pop_back()) driver_.cuMemHostUnregister(starts_.back());
}

void Pins::add(std::span<uint8_t> place) {
  try {
    driver_.check(driver_.cuMemHostRegister_v2(place.data(), place.size(), kMapped));
  } catch (const Failure& failure) {
    throw Failure(std::string("cannot pin RAM: ") + failure.what());
  }
  starts_.push_back(place.data());
}

Mapped::Mapped(const Driver& driver, size_t bytes) : region_(bytes + 1, false), pins_(driver) {
  region_.resize(bytes + 1);
  pins_.grow(1, [&](size_t) { return std::span(region_.data(), region_.size()); });
  driver.check(driver.cuMemHostGetDevicePointer_v2(&address_, region_.data(), 0));
}

}  // namespace ouzel::gpu
