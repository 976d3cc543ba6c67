#include "store/mirrors.h"

#include <algorithm>
#include <cstring>

#include "platform/region.h"

namespace ouzel {

Mirrors::DriveFile::DriveFile(const std::filesystem::path& path, bool is_mirror)
    : file(path), size(file.size()), is_same(is_mirror ? ceil_div(size, kReadAlignment) : 0) {}

Mirrors::Mirrors(const std::vector<Paths>& paths) {
  for (const Paths& drive : paths) {
    auto& files = drives_.emplace_back();
    for (const auto& path : drive) files.emplace_back(path, drives_.size() > 1);
  }
}

std::vector<size_t> Mirrors::buffered_files() const {
  std::vector<size_t> found;
  for (size_t i = 0; i < drives_[0].size(); ++i) {
    if (!drives_[0][i].file.is_direct()) found.push_back(i);
  }
  return found;
}

size_t Mirrors::read(size_t drive, Extent extent, uint8_t* out, uint8_t* spare) {
  DriveFile &own = drives_[0].at(extent.file), &mirror = drives_[drive].at(extent.file);
  const auto read_from = [&](DriveFile& from, size_t bytes, uint8_t* to) {
    from.file.read(extent.offset, bytes, to);
    return round_up(bytes, kReadAlignment);
  };
  if (drive == 0) return read_from(own, extent.bytes, out);

  const auto first = mirror.is_same.begin() + extent.offset / kReadAlignment;
  const auto end = first + ceil_div(extent.bytes, kReadAlignment);
  std::unique_lock lock(mutex_);
  const bool is_same = std::find(first, end, false) == end;
  lock.unlock();
  if (is_same) return read_from(mirror, extent.bytes, out);

  const size_t bytes =
      std::min<uint64_t>(round_up(extent.bytes, kReadAlignment), mirror.size - extent.offset);
  const size_t total = read_from(mirror, bytes, spare) + read_from(own, bytes, out);
  if (std::memcmp(out, spare, bytes) != 0) {
    const uint64_t at = extent.offset + (std::mismatch(out, out + bytes, spare).first - out);
    throw ReadFailure("the mirror " + mirror.file.name() + " differs from " + own.file.name() +
                      " at byte " + std::to_string(at) + "; copy the model again");
  }
  lock.lock();
  std::fill(first, end, true);
  return total;
}

void Mirrors::compare(uint64_t bytes, Watch& watch) {
  uint64_t total = 0;
  for (const DriveFile& own : drives_[0]) total += own.size;
  const uint64_t stride = ceil_div(total, bytes) * kLargestReadBytes;

  Region buffers(2 * kLargestReadBytes, false);
  buffers.resize(2 * kLargestReadBytes);
  for (size_t drive = 1; drive < drive_count(); ++drive) {
    for (size_t file = 0; file < drives_[drive].size(); ++file) {
      const uint64_t size = drives_[drive][file].size;
      for (uint64_t at = 0; at < size; at += stride) {
        watch.check();
        const Extent sample = {file, at, size_t(std::min<uint64_t>(kLargestReadBytes, size - at))};
        read(drive, sample, buffers.data(), buffers.data() + kLargestReadBytes);
      }
    }
  }
}

}  // namespace ouzel
