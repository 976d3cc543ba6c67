#include "store/copies.h"

#include <algorithm>
#include <cstring>

#include "platform/region.h"

namespace ouzel {

Copies::CopiedFile::CopiedFile(const std::filesystem::path& path, bool is_mirror)
    : file(path), size(file.size()), is_same(is_mirror ? ceil_div(size, kReadAlignment) : 0) {}

Copies::Copies(const std::vector<Paths>& paths) {
  for (const Paths& copy : paths) {
    auto& files = copies_.emplace_back();
    for (const auto& path : copy) files.emplace_back(path, copies_.size() > 1);
  }
}

std::vector<size_t> Copies::buffered_files() const {
  std::vector<size_t> found;
  for (size_t i = 0; i < copies_[0].size(); ++i) {
    if (!copies_[0][i].file.is_direct()) found.push_back(i);
  }
  return found;
}

size_t Copies::read(size_t copy, Extent extent, uint8_t* out, uint8_t* spare) {
  CopiedFile &own = copies_[0].at(extent.file), &mirror = copies_[copy].at(extent.file);
  const auto read_from = [&](CopiedFile& from, size_t bytes, uint8_t* to) {
    from.file.read(extent.offset, bytes, to);
    return round_up(bytes, kReadAlignment);
  };
  if (copy == 0) return read_from(own, extent.bytes, out);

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

void Copies::compare(uint64_t bytes, Watch& watch) {
  uint64_t total = 0;
  for (const CopiedFile& own : copies_[0]) total += own.size;
  const uint64_t stride = ceil_div(total, bytes) * kLargestReadBytes;

  Region buffers(2 * kLargestReadBytes, false);
  buffers.resize(2 * kLargestReadBytes);
  for (size_t copy = 1; copy < count(); ++copy) {
    for (size_t file = 0; file < copies_[copy].size(); ++file) {
      const uint64_t size = copies_[copy][file].size;
      for (uint64_t at = 0; at < size; at += stride) {
        watch.check();
        const Extent sample = {file, at, size_t(std::min<uint64_t>(kLargestReadBytes, size - at))};
        read(copy, sample, buffers.data(), buffers.data() + kLargestReadBytes);
      }
    }
  }
}

}  // namespace ouzel
