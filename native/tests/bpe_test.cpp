#include "text/bpe.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "tests/check.h"

namespace ouzel::test {
namespace {

using Tokens = std::vector<Bpe::Token>;
using Pieces = std::vector<std::string_view>;

constexpr Bpe::Token kWord = 1, kAdded = 1000;

// The letters a, b and c, and random joins of what is there, with their merges in random order.
struct Vocabulary {
  explicit Vocabulary(std::mt19937& random) {
    for (int round = 0; round < 60; ++round) {
      const Bpe::Token left = random() % texts.size(), right = random() % texts.size();
      const std::string text = texts[left] + texts[right];
      if (text.size() > 5) continue;
      if (find(text) == texts.size()) texts.push_back(text);
      merges.push_back({left, right, find(text)});
    }
    std::ranges::shuffle(merges, random);
  }

  Bpe::Token find(const std::string& text) const {
    return std::ranges::find(texts, text) - texts.begin();
  }

  Bpe bpe(bool lists_merges, bool prefers_whole_words) const {
    std::string spellings;
    std::vector<uint32_t> offsets = {0};
    for (const std::string& text : texts) offsets.push_back((spellings += text).size());
    Tokens lexicon(texts.size());
    std::iota(lexicon.begin(), lexicon.end(), 0);
    const auto listed = lists_merges ? std::optional(std::span(merges)) : std::nullopt;
    return Bpe(spellings, offsets, listed, lexicon, prefers_whole_words);
  }

  // Looks at every pair again after each merge.
  Tokens join_slowly(Tokens word, bool lists_merges, bool prefers_whole_words) const {
    std::string whole;
    for (Bpe::Token letter : word) whole += texts[letter];
    if (prefers_whole_words && find(whole) < texts.size()) return {find(whole)};
    while (true) {
      size_t lowest = SIZE_MAX, place = 0;
      for (size_t at = 0; at + 1 < word.size(); ++at) {
        const Bpe::Token joined = find(texts[word[at]] + texts[word[at + 1]]);
        size_t rank = !lists_merges && joined < texts.size() ? joined : SIZE_MAX;
        for (size_t i = 0; lists_merges && i < merges.size(); ++i) {
          if (merges[i] == Bpe::Merge{word[at], word[at + 1], joined}) rank = i;
        }
        if (rank < lowest) lowest = rank, place = at;
      }
      if (lowest == SIZE_MAX) return word;
      word[place] = find(texts[word[place]] + texts[word[place + 1]]);
      word.erase(word.begin() + place + 1);
    }
  }

  std::vector<std::string> texts = {"a", "b", "c"};
  std::vector<Bpe::Merge> merges;
};

}  // namespace

TEST(words_join_as_they_do_one_merge_at_a_time) {
  std::mt19937 random(1);
  Watch watch = quiet_watch();
  for (int round = 0; round < 100; ++round) {
    const Vocabulary vocabulary(random);
    const bool lists_merges = round & 1, prefers_whole_words = round & 2;
    const Bpe bpe = vocabulary.bpe(lists_merges, prefers_whole_words);
    for (size_t length : {0, 1, 2, 3, 4, 5, 31, 33, 63, 65, 130}) {
      Tokens letters(length);
      std::string word;
      for (Bpe::Token& letter : letters) word += char('a' + (letter = random() % (1 + round % 3)));
      const Tokens once = vocabulary.join_slowly(letters, lists_merges, prefers_whole_words);
      Tokens expected = once;
      expected.push_back(kAdded);
      expected.insert(expected.end(), once.begin(), once.end());
      const Pieces pieces = {word, "a", word};
      CHECK(bpe.encode(pieces, Tokens{kWord, kAdded, kWord}, kWord, {}, watch) == expected);
    }
  }
}

TEST(a_letter_without_a_token_becomes_its_bytes_or_else_the_unknown_token) {
  const Bpe bpe("a<0xC3><0xA9>?", Tokens{0, 1, 7, 13, 14}, std::nullopt, Tokens{0, 1, 2}, false);
  const auto encode = [&](std::string_view word, Bpe::Unknown unknown) {
    Watch watch = quiet_watch();
    return bpe.encode(Pieces{word}, Tokens{kWord}, kWord, unknown, watch);
  };
  CHECK(encode("aéèèa", {}) == (Tokens{0, 1, 2, 0}));
  CHECK(encode("aéèèa", {3, false}) == (Tokens{0, 1, 2, 3, 3, 0}));
  CHECK(encode("èèaè", {3, true}) == (Tokens{3, 0, 3}));
  CHECK(encode("a\xff", {}) == Tokens{0});  // not UTF-8
}

TEST(joining_one_long_word_can_be_stopped) {
  std::mt19937 random(1);
  const Bpe bpe = Vocabulary(random).bpe(true, false);
  const std::string word(10'000, 'a');
  Watch watch([](double) { throw std::range_error("stop"); });
  std::this_thread::sleep_for(2 * Watch::kPeriod);  // so that a report is due
  CHECK(
      throws<std::range_error>([&] { bpe.encode(Pieces{word}, Tokens{kWord}, kWord, {}, watch); }));
}

TEST(tables_that_lead_out_of_the_vocabulary_are_refused) {
  const auto is_refused = [](Tokens offsets, std::vector<Bpe::Merge> merges, Tokens lexicon) {
    return throws<std::invalid_argument>([&] { Bpe("aaa", offsets, merges, lexicon, true); });
  };
  CHECK(!is_refused({0, 1, 3}, {{0, 0, 1}}, {0, 1}));
  CHECK(is_refused({}, {}, {}) && is_refused({0, 4}, {}, {}) && is_refused({0, 2, 1}, {}, {}));
  CHECK(is_refused({0, 1, 3}, {{0, 0, 2}}, {}) && is_refused({0, 1, 3}, {}, {2}));
}

}  // namespace ouzel::test
