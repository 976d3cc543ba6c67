#include <algorithm>
#include <cstring>

#include "store/expert_cache.h"
#include "store/trunk.h"
#include "tests/check.h"

namespace ouzel::test {
namespace {

constexpr size_t kLayers = 4, kExperts = 12;
using Ids = std::vector<int32_t>;

// Layers of experts at odd offsets, in one plane or in three.
struct Store {
  static std::vector<Expert> lay_out() {
    std::vector<Expert> experts;
    size_t offset = 1;
    for (size_t i = 0; i < kLayers * kExperts; ++i) {
      Expert& expert = experts.emplace_back(Expert{i / kExperts == 2, {}});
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

  // Uses a layer's experts as the ops do, and checks their bytes. `next` predicts the next layer's.
  void use(size_t layer, const Ids& ids, const Ids& next = {}) {
    cache.begin_step(1);
    cache.want(layer, ids.data(), 1, ids.size());
    if (!next.empty() && cache.can_prefetch(layer + 1)) cache.prefetch(layer + 1, next, 1);
    for (int32_t id : ids) {
      const size_t expert = cache.first_expert(layer) + id;
      cache.fetch();
      cache.fetch_first(watch);
      for (Part part : {kGate, kUp, kDown}) {
        reads.wait([&] { return cache.has(expert, part); }, watch);
        CHECK(holds(cache.data(expert, part), experts[expert].parts[part]));
      }
      cache.release(expert);
    }
  }

  Ids some_ids() {
    Ids ids;
    for (size_t id = 0; id < kExperts; ++id) {
      if (random() % 3 == 0 || (ids.empty() && id + 1 == kExperts)) ids.push_back(id);
    }
    return ids;
  }

  std::mt19937 random{4};
  std::vector<Expert> experts = lay_out();
  Extent last = experts.back().parts[kDown].back();
  TemporaryFile file{random_weights(last.offset + last.bytes, random)};
  Watch watch = quiet_watch();
  ReadPool reads{std::vector(1, Paths{file.path})};
  ExpertCache cache{reads, experts, std::vector(kLayers, kExperts)};
};

}  // namespace

TEST(the_cache_gives_the_right_bytes_under_any_uses_prefetches_sizes_and_interruptions) {
  Store store;
  for (int round = 0; round < 150; ++round) {
    if (round % 3 == 0) store.cache.resize({1 + store.random() % 20, 1 + store.random() % 12});
    if (round % 50 == 0) store.cache.fill(store.watch);
    const size_t last = store.random() % (3 * kLayers);  // a third of the steps are cut short
    for (size_t layer = 0; layer < kLayers && layer <= last; ++layer) {
      store.use(layer, store.some_ids(), layer + 1 < kLayers ? store.some_ids() : Ids{});
    }
    if (last < kLayers) {
      store.reads.abandon();
      store.cache.recover();
    }
    store.reads.drain(store.watch);
  }
  const auto counts = store.cache.counts();
  CHECK(counts.hits > 0 && counts.hits < counts.lookups);
}

TEST(a_cache_that_fills_in_the_background_serves_steps_meanwhile) {
  Store store;
  for (int round = 0; round < 40; ++round) {
    store.cache.resize({3 * kExperts, kExperts});
    if (round == 0) store.cache.fill_in_background();  // later rounds resume it
    CHECK(store.cache.is_filling());
    for (size_t layer = 0; layer < kLayers; ++layer) store.use(layer, store.some_ids());
    if (round % 2) {
      store.reads.abandon();
      store.cache.recover();
    }
    for (size_t expert = 0; round % 4 < 2 && expert < kLayers * kExperts; ++expert) {
      store.reads.wait([&] { return store.cache.is_whole(expert); }, store.watch);
    }
    store.cache.resize({1 + store.random() % 4, 1});
    CHECK(!store.cache.is_filling());
    for (size_t layer = 0; layer < kLayers; ++layer) store.use(layer, store.some_ids());
  }
  CHECK(throws<std::invalid_argument>([&] { store.cache.fill_in_background(); }));
}

TEST(a_predicted_expert_is_prefetched_once_and_is_no_hit) {
  Store store;
  store.cache.resize({8, 1});
  store.use(0, {1}, {2, 3});
  store.reads.wait([&] { return store.cache.has(kExperts + 3, kDown); }, store.watch);
  store.reads.drain(store.watch);
  const uint64_t before = store.reads.bytes_read();
  store.use(1, {2});
  CHECK(store.reads.bytes_read() == before);
  CHECK(store.cache.counts().hits == 0);
  size_t unpicked_bytes = 0;
  for (const Extents& part : store.experts[kExperts + 3].parts) {
    unpicked_bytes += part[0].read_bytes();
  }
  CHECK(store.cache.counts().unused_bytes == unpicked_bytes);
}

TEST(a_cycle_longer_than_the_cache_still_hits) {
  Store store;
  store.cache.resize({6, 1});
  for (int token = 0; token < 20; ++token) {
    for (int32_t id = 0; id < int32_t(kExperts); ++id) store.use(0, {id});
    store.use(0, {0, 1, 2});
  }
  CHECK(store.cache.counts().hits >= 19 * 6);  // the three frequent experts, twice a token
}

TEST(a_shrinking_cache_keeps_its_best_experts) {
  Store store;
  store.cache.resize({12, 1});
  store.use(0, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  store.use(0, {8, 9});
  store.cache.resize({2, 1});
  const uint64_t before = store.reads.bytes_read();
  store.use(0, {8, 9});
  CHECK(store.reads.bytes_read() == before);
}

TEST(a_failed_read_throws_and_leaves_nothing_half_read) {
  Store store;
  store.cache.resize({4, 4});
  const Ids ids = {9, 10, 11};
  store.file.write(store.file.contents.size() - 1);
  CHECK(throws<ReadFailure>([&] { store.use(3, ids); }));
  store.reads.abandon();
  store.cache.recover();
  store.file.write(store.file.contents.size());
  store.use(3, ids);
}

TEST(the_trunk_gives_the_right_bytes_however_much_is_resident) {
  Store store;
  std::vector<Extents> tiles;
  for (size_t i = 18; i < 31; ++i) tiles.push_back(store.experts[i].parts[kUp]);
  Trunk trunk(store.reads, tiles, 4);
  for (int round = 0; round < 100; ++round) {
    trunk.resize(store.random() % (tiles.size() + 1));
    trunk.load(store.watch);
    std::vector<size_t> order(store.random() % (2 * tiles.size()));  // in which tiles recur
    for (size_t& tile : order) tile = store.random() % tiles.size();
    trunk.begin(order);
    for (size_t tile : order) {
      CHECK(store.holds(trunk.take(tile, store.watch), tiles[tile]));
      trunk.release(tile);
    }
  }
}

}  // namespace ouzel::test
