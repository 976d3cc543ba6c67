#include <algorithm>
#include <atomic>
#include <deque>
#include <fstream>

#include "platform/file.h"
#include "platform/region.h"
#include "platform/system.h"
#include "platform/thread.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kBlock = kReadAlignment;
constexpr size_t kPage = 64 << 10;  // a multiple of every system's page size
constexpr char8_t kForeignName[] = u8"-modèle-模型-🦦";

TemporaryFile random_file(size_t bytes) {
  std::mt19937 random(bytes);
  return TemporaryFile(random_weights(bytes, random));
}

std::vector<uint8_t> read(File& file, uint64_t offset, size_t bytes) {
  Region place(bytes + kBlock, false);
  place.resize(bytes + kBlock);
  file.read(offset, bytes, place.data());
  return {place.data(), place.data() + bytes};
}

bool reads_right(File& file, const TemporaryFile& source, size_t offset, size_t bytes) {
  return std::equal(&source.contents[offset], &source.contents[offset] + bytes,
                    read(file, offset, bytes).begin());
}

std::string failure(const auto& body) {
  try {
    body();
  } catch (const ReadFailure& error) {
    return error.what();
  }
  return "";
}

bool is_all(const Region& region, size_t page, uint8_t value) {
  return std::count(region.data() + page * kPage, region.data() + (page + 1) * kPage, value) ==
         kPage;
}

TEST(a_file_is_read_to_its_last_byte) {
  for (const size_t bytes : {size_t{1}, kBlock - 1, kBlock, 3 * kBlock + 33}) {
    const TemporaryFile source = random_file(bytes);
    File file(source.path);
    const bool was_direct = file.is_direct();
    const size_t last_block = (bytes - 1) / kBlock * kBlock;
    CHECK(file.size() == bytes);
    CHECK(reads_right(file, source, 0, bytes));
    CHECK(reads_right(file, source, last_block, bytes - last_block));
    CHECK(throws<ReadFailure>([&] { read(file, 0, bytes + 1); }));
    CHECK(file.is_direct() == was_direct);
  }
}

TEST(a_file_that_shrank_says_so_and_is_read_again_once_restored) {
  const TemporaryFile source = random_file(4 * kBlock);
  File file(source.path);
  for (const size_t bytes : {4 * kBlock - 1, 2 * kBlock, size_t{0}}) {
    source.write(bytes);
    CHECK(file.size() == bytes);
    CHECK(failure([&] { read(file, kBlock, 3 * kBlock); }).find("shrunk") != std::string::npos);
  }
  source.write(4 * kBlock);
  CHECK(reads_right(file, source, kBlock, 3 * kBlock));
}

TEST(a_name_may_be_in_any_script) {
  TemporaryFile source = random_file(100);
  const std::filesystem::path old_path = source.path;
  std::filesystem::rename(old_path, source.path += kForeignName);
  File file(source.path);
  CHECK(reads_right(file, source, 0, 100));
}

TEST(a_missing_file_is_named_in_one_line_of_utf8) {
  const std::string message = failure([] { File file(kForeignName); });
  CHECK(message.find(reinterpret_cast<const char*>(kForeignName)) != std::string::npos);
  CHECK(message.find_first_of("\r\n") == std::string::npos);
}

// The gap takes no room, except on file systems such as NTFS, which fill it.
TEST(offsets_reach_past_4_gib) {
  constexpr uint64_t kFar = (uint64_t{1} << 32) + kBlock;
  const TemporaryFile source = random_file(2 * kBlock);
  std::fstream(source.path, std::ios::binary | std::ios::in | std::ios::out).seekp(kFar) << "far";
  File file(source.path);
  CHECK(file.size() == kFar + 3);
  CHECK(read(file, kFar, 3) == std::vector<uint8_t>({'f', 'a', 'r'}));
}

TEST(threads_read_one_file_at_once) {
  constexpr size_t kBlocks = 256, kThreads = 4;
  const TemporaryFile source = random_file(kBlocks * kBlock);
  File file(source.path);
  std::atomic<size_t> right = 0;
  std::deque<Thread> threads;
  for (size_t first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (size_t block = first; block < kBlocks; block += kThreads) {
        right += reads_right(file, source, block * kBlock, kBlock);
      }
    });
  }
  threads.clear();
  CHECK(right == kBlocks);
}

TEST(after_falling_back_a_read_needs_no_alignment) {
  const TemporaryFile source = random_file(kBlock);
  const auto handle = system::open_file(source.path);
  handle->fall_back();
  handle->fall_back();  // as a second reader would
  uint8_t bytes[33];
  CHECK(!handle->is_direct());
  CHECK(handle->read(31, sizeof bytes, bytes).bytes == sizeof bytes);
  CHECK(std::equal(bytes, bytes + sizeof bytes, &source.contents[31]));
}

TEST(decommitted_pages_come_back_as_zeros_and_their_neighbours_stay) {
  for (const bool huge_pages : {false, true}) {
    Region region(3 * kPage, huge_pages);
    region.commit(0, 3 * kPage);
    CHECK(is_all(region, 1, 0));
    std::fill_n(region.data(), 3 * kPage, 7);
    region.decommit(kPage, kPage);
    region.decommit(0, 0);
    region.commit(0, 0);
    region.commit(0, 2 * kPage);
    CHECK(is_all(region, 0, 7) && is_all(region, 1, 0) && is_all(region, 2, 7));
  }
}

TEST(a_region_reserves_more_than_it_could_commit_and_keeps_what_fits) {
  constexpr size_t kReserved = size_t{64} << 30;
  Region region(kReserved, true);
  region.resize(2 * kPage);
  std::fill_n(region.data(), 2 * kPage, 7);
  region.resize(kPage - 1);
  CHECK(region.size() == kPage);
  region.resize(2 * kPage);
  CHECK(is_all(region, 0, 7) && is_all(region, 1, 0));
  CHECK(throws<std::logic_error>([&] { region.resize(kReserved + 1); }));
  CHECK(throws<std::bad_alloc>([] { Region vast(size_t{1} << 60, false); }));
}

TEST(a_thread_has_a_large_stack_and_is_waited_for) {
  size_t sum = 0;
  {
    const Thread thread([&] {
      volatile uint8_t stack[640 << 10];  // more than macOS gives by default
      for (auto& byte : stack) byte = 1;
      for (auto& byte : stack) sum += byte;
    });
  }
  CHECK(sum == 640 << 10);
}

}  // namespace
}  // namespace ouzel::test
