#include <cstring>

#include "store/read_pool.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kFileBytes = 5 * kLargestReadBytes + 77;

struct Mirrored {
  void spoil(size_t at) {
    mirror.contents[at] ^= 1;
    mirror.write(kFileBytes);
  }

  void read(Extent extent) {
    buffers.resize(2 * kLargestReadBytes);
    mirrors.read(1, extent, buffers.data(), buffers.data() + kLargestReadBytes);
  }

  std::mt19937 random{6};
  TemporaryFile own{random_weights(kFileBytes, random)}, mirror{own.contents};
  Mirrors mirrors{std::vector{Paths{own.path}, Paths{mirror.path}}};
  Region buffers{2 * kLargestReadBytes, false};
  Watch watch = quiet_watch();
};

// Two drives with four readers each empty a queue, again and again. Returns the second's share.
double share_of_reads(double slowness, size_t queue_length) {
  struct Read {
    size_t load;
    double began, end;
  };
  DriveLoads loads(2);
  std::deque<Read> flying[2];
  double now = 0, taken[2] = {};
  for (int round = 0; round < 200; ++round) {
    for (size_t queued = queue_length; queued > 0 || !flying[0].empty() || !flying[1].empty();) {
      for (size_t turn = 0; turn < 8; ++turn) {
        const size_t drive = turn % 2;
        auto& reads = flying[drive];
        if (queued == 0 || reads.size() == 4 || !loads.should_take(drive, 1, queued)) continue;
        const double start = reads.empty() ? now : reads.back().end;
        reads.push_back({loads.start(drive, 1), now, start + (drive ? slowness : 1)});
        --queued, ++taken[drive];
      }
      const auto end = [&](size_t i) { return flying[i].empty() ? 1e30 : flying[i].front().end; };
      const size_t drive = end(1) < end(0);
      CHECK(!flying[drive].empty());  // some drive has taken a read
      now = end(drive);
      loads.finish(drive, 1, flying[drive].front().load, now - flying[drive].front().began);
      flying[drive].pop_front();
    }
  }
  return taken[1] / (taken[0] + taken[1]);
}

}  // namespace

TEST(reads_are_spread_by_the_speed_of_each_drive) {
  for (double slowness : {0.25, 1., 3., 9.}) {
    CHECK(std::abs(share_of_reads(slowness, 60) - 1 / (1 + slowness)) < 0.03);
  }
}

TEST(a_slow_drive_keeps_out_of_a_short_queue) { CHECK(share_of_reads(20, 3) < 0.01); }

TEST(a_small_mirror_is_compared_whole) {
  for (size_t at : {size_t{0}, kFileBytes / 2, kFileBytes - 1}) {
    Mirrored files;
    files.spoil(at);
    CHECK(throws<ReadFailure>([&] { files.mirrors.compare(kFileBytes, files.watch); }));
  }
}

TEST(a_difference_between_samples_is_found_before_its_block_is_used) {
  Mirrored files;
  files.spoil(kLargestReadBytes + 100);
  files.mirrors.compare(kFileBytes / 2, files.watch);
  CHECK(throws<ReadFailure>([&] { files.read({0, kLargestReadBytes, 50}); }));
}

TEST(a_compared_block_is_read_from_the_mirror_alone) {
  Mirrored files;
  const Extent extent = {0, 5 * kLargestReadBytes, 77};
  files.read(extent);
  std::memset(files.buffers.data(), 0, extent.bytes);
  files.own.write(0);
  files.read(extent);
  CHECK(std::memcmp(files.buffers.data(), &files.own.contents[extent.offset], extent.bytes) == 0);
}

}  // namespace ouzel::test
