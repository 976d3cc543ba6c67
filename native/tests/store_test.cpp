#include <algorithm>
#include <cstring>

#include "store/expert_cache.h"
#include "store/trunk.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kLayers = 4, kExperts = 12;

// Layers of experts at odd offsets, in one plane or in three.
struct Store {
  static std::vector<Expert> lay_out() {
    std::vector<Expert> experts;
    size_t offset = 1;
    for (size_t i = 0; i < kLayers * kExperts; ++i) {
      Expert& expert = experts.emplace_back(Expert{i / kExperts % 2, {}});
      for (Extents& part : expert.parts) {
        for (size_t plane = 0; plane < 1 + 2 * expert.pool; ++plane) {
          part.push_back({0, offset, 3001 + 2500 * plane});
          offset += part.back().bytes;
        }
      }
    }
    return experts;
  }

  bool holds(const Planes& planes, const Extents& extents) const {
    return std::equal(extents.begin(), extents.end(), planes.begin(),
                      [&](Extent extent, const uint8_t* data) {
                        return std::memcmp(data, &file.contents[extent.offset], extent.bytes) == 0;
                      });
  }

  // Uses experts as an op does, and checks their bytes.
  void use(const std::vector<size_t>& ids) {
    cache.begin_step(1);
    for (size_t id : ids) cache.want(id, 1);
    for (size_t id : ids) {
      cache.fetch();
      cache.insist();
      for (Part part : {kGate, kUp, kDown}) {
        reads.wait([&] { return cache.has(id, part); }, watch);
        CHECK(holds(cache.data(id, part), experts[id].parts[part]));
      }
      cache.release(id);
    }
  }

  std::mt19937 random{4};
  std::vector<Expert> experts = lay_out();
  Extent last = experts.back().parts[kDown].back();
  TemporaryFile file{random_weights(last.offset + last.bytes, random)};
  Watch watch = quiet_watch();
  ReadPool reads{{file.path}};
  ExpertCache cache{reads, experts};
};

}  // namespace

TEST(the_cache_gives_the_right_bytes_under_any_uses_and_sizes) {
  Store store;
  for (int round = 0; round < 400; ++round) {
    if (round % 5 == 0) store.cache.resize({1 + store.random() % 24, 1 + store.random() % 24});
    if (round % 50 == 0) store.cache.fill(store.watch);
    const size_t first = store.random() % kLayers * kExperts;
    std::vector<size_t> ids;
    for (size_t i = 0; i < kExperts; ++i) {
      if (store.random() % 2) ids.push_back(first + i);
    }
    store.use(ids);
  }
  CHECK(store.cache.hits() > 0 && store.cache.hits() < store.cache.lookups());
}

TEST(a_cycle_longer_than_the_cache_still_hits) {
  Store store;
  store.cache.resize({6, 1});
  for (int token = 0; token < 20; ++token) {
    for (size_t id = 0; id < kExperts; ++id) store.use({id});
    store.use({0, 1, 2});
  }
  CHECK(store.cache.hits() >= 19 * 6);  // the three popular experts, twice a token
}

TEST(a_shrinking_cache_keeps_its_popular_experts) {
  Store store;
  store.cache.resize({12, 1});
  store.use({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  store.use({8, 9});
  store.cache.resize({2, 1});
  const uint64_t before = store.reads.bytes_read();
  store.use({8, 9});
  CHECK(store.reads.bytes_read() == before);
}

TEST(a_failed_read_throws_and_leaves_nothing_half_read) {
  Store store;
  store.cache.resize({4, 4});
  const std::vector<size_t> ids = {45, 46, 47};
  store.file.write(store.file.contents.size() - 1);
  CHECK(throws<ReadFailure>([&] { store.use(ids); }));
  store.reads.abandon();
  store.cache.recover();
  store.file.write(store.file.contents.size());
  store.use(ids);
}

TEST(the_trunk_gives_the_right_bytes_however_much_is_resident) {
  Store store;
  std::vector<Extents> tiles;
  for (size_t i = 6; i < 19; ++i) tiles.push_back(store.experts[i].parts[kUp]);
  Trunk trunk(store.reads, tiles, 4);
  for (int round = 0; round < 100; ++round) {
    trunk.resize(store.random() % (tiles.size() + 1));
    trunk.load(store.watch);
    const size_t end = store.random() % (tiles.size() + 1);
    trunk.begin(end);
    for (size_t tile = 0; tile < end; ++tile) {
      CHECK(store.holds(trunk.take(tile, store.watch), tiles[tile]));
      trunk.release(tile);
    }
  }
}

}  // namespace ouzel::test
