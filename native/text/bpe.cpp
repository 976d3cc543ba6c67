#include "text/bpe.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <queue>
#include <stdexcept>

namespace ouzel {
namespace {

constexpr uint32_t kNone = UINT32_MAX;  // no token, rank or place
constexpr size_t kStepsPerCheck = 4096;
constexpr char kDigits[] = "0123456789ABCDEF";

// A hash table that `entries` fill to at most two thirds. Its size is a power of two.
std::vector<uint32_t> empty_table(size_t entries) {
  return std::vector<uint32_t>(std::bit_ceil(entries + entries / 2 + 1), kNone);
}

// The slot that holds the wanted entry, or else the empty one where it belongs.
size_t probe(const std::vector<uint32_t>& table, uint64_t hash, const auto& is_wanted) {
  for (size_t next = hash * 0x9e3779b97f4a7c15 >> 32;; ++next) {
    const size_t slot = next & (table.size() - 1);
    if (table[slot] == kNone || is_wanted(table[slot])) return slot;
  }
}

// A priority queue that gives the lowest number first. A heap of a million numbers misses the cache
// at each level, so most of a long word's wait unsorted, and are sorted a run at a time.
class PairQueue {
 public:
  void start(size_t letters) { limit_ = letters < kShortestRun ? UINT64_MAX : 0; }
  bool empty() const { return heap_.empty() && run_.empty() && later_.empty(); }
  void push(uint64_t pair) { pair < limit_ ? heap_.push(pair) : later_.push_back(pair); }

  uint64_t pop() {
    if (heap_.empty() && run_.empty()) sort_next_run();
    const bool is_in_heap = run_.empty() || (!heap_.empty() && heap_.top() < run_.back());
    const uint64_t pair = is_in_heap ? heap_.top() : run_.back();
    is_in_heap ? heap_.pop() : run_.pop_back();
    return pair;
  }

 private:
  static constexpr size_t kShortestRun = 64;

  void sort_next_run() {
    const size_t count = std::min(later_.size(), std::max(kShortestRun, later_.size() / 4));
    const auto lowest = later_.end() - count;
    std::nth_element(later_.begin(), lowest, later_.end(), std::greater<>());
    run_.assign(lowest, later_.end());
    later_.erase(lowest, later_.end());
    std::sort(run_.begin(), run_.end(), std::greater<>());
    limit_ = run_.front();
  }

  uint64_t limit_ = 0;           // nothing in `later_` is lower, and nothing else is higher
  std::vector<uint64_t> later_;  // in no order
  std::vector<uint64_t> run_;    // descending
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> heap_;  // pushed since
};

}  // namespace

// A word while it is merged, as a linked list of tokens. `encode` reuses it from word to word.
struct Bpe::Word {
  struct Link {
    uint32_t before, after;  // the places of a token's neighbours, past those that were absorbed
    uint32_t rank;           // of joining the one after it
  };
  std::vector<Token> tokens;  // by place; kNone once absorbed
  std::vector<Link> links;
  // rank << 32 | place, so that the lowest rank comes first, and the leftmost of equals.
  PairQueue pairs;
  size_t steps = 0;
};

Bpe::Bpe(std::string_view spellings, std::span<const uint32_t> offsets,
         std::optional<std::span<const Merge>> merges, std::span<const Token> lexicon,
         bool prefers_whole_words)
    : spellings_(spellings),
      offsets_(offsets.begin(), offsets.end()),
      lists_merges_(merges.has_value()),
      prefers_whole_words_(prefers_whole_words) {
  if (offsets.empty() || !std::ranges::is_sorted(offsets) || offsets.back() > spellings.size()) {
    throw std::invalid_argument("offsets must ascend within the spellings");
  }
  if (merges) merges_.assign(merges->begin(), merges->end());
  ranks_ = empty_table(merges_.size());
  for (uint32_t rank = 0; rank < merges_.size(); ++rank) {
    check_tokens(merges_[rank]);
    ranks_[rank_slot(merges_[rank][0], merges_[rank][1])] = rank;
  }
  check_tokens(lexicon);
  lexicon_ = empty_table(lexicon.size());
  for (Token token : lexicon) lexicon_[lexicon_slot(spelling(token))] = token;
}

std::string_view Bpe::spelling(Token token) const {
  if (token >= offsets_.size() - 1) return {};
  return {spellings_.data() + offsets_[token], offsets_[token + 1] - offsets_[token]};
}

std::vector<Bpe::Token> Bpe::encode(std::span<const std::string_view> pieces,
                                    std::span<const Token> ids, Token word_id,
                                    const Unknown& unknown, Watch& watch) const {
  if (pieces.size() != ids.size()) throw std::invalid_argument("give one id for each piece");
  if (unknown.token) check_tokens({&*unknown.token, 1});
  std::vector<Token> tokens;
  Word word;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Token whole = ids[i] != word_id ? ids[i] : prefers_whole_words_ ? find(pieces[i]) : kNone;
    if (whole != kNone) {
      tokens.push_back(whole);
      continue;
    }
    spell(pieces[i], unknown, word.tokens);
    merge(word, watch);
    std::remove_copy(word.tokens.begin(), word.tokens.end(), std::back_inserter(tokens), kNone);
  }
  return tokens;
}

void Bpe::spell(std::string_view text, const Unknown& unknown, std::vector<Token>& letters) const {
  if (text.size() >= kNone) throw std::length_error("a word has 4 GiB or more");
  letters.clear();
  for (bool was_known = true; !text.empty();) {
    const auto letter = text.substr(0, std::max(1, std::countl_one(uint8_t(text[0]))));
    text.remove_prefix(letter.size());
    const size_t start = letters.size();
    if (const Token token = find(letter); token != kNone) {
      letters.push_back(token);
    } else {
      for (uint8_t byte : letter) {
        const char name[] = {'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'};
        letters.push_back(find({name, sizeof name}));
      }
    }
    const bool is_known = std::count(letters.begin() + start, letters.end(), kNone) == 0;
    if (!is_known) {
      letters.resize(start);
      if (unknown.token && (was_known || !unknown.fuses)) letters.push_back(*unknown.token);
    }
    was_known = is_known;
  }
}

void Bpe::merge(Word& word, Watch& watch) const {
  auto& tokens = word.tokens;
  auto& links = word.links;
  const auto offer = [&](uint32_t at) {
    if (++word.steps % kStepsPerCheck == 0) watch.check();
    auto& link = links[at];
    link.rank = link.after == kNone ? kNone : rank(tokens[at], tokens[link.after]);
    if (link.rank != kNone) word.pairs.push(uint64_t(link.rank) << 32 | at);
  };
  links.resize(tokens.size());
  word.pairs.start(tokens.size());
  for (uint32_t at = 0; at < tokens.size(); ++at) {
    links[at] = {at > 0 ? at - 1 : kNone, at + 1 < tokens.size() ? at + 1 : kNone, kNone};
    offer(at);
  }
  while (!word.pairs.empty()) {
    const uint64_t pair = word.pairs.pop();
    const uint32_t rank = pair >> 32, at = uint32_t(pair);
    auto& link = links[at];
    if (link.rank != rank) continue;  // one of the pair has joined another token since
    tokens[at] = lists_merges_ ? merges_[rank][2] : rank;
    tokens[link.after] = links[link.after].rank = kNone;
    link.after = links[link.after].after;
    if (link.after != kNone) links[link.after].before = at;
    if (link.before != kNone) offer(link.before);
    offer(at);
  }
}

uint32_t Bpe::rank(Token left, Token right) const {
  if (lists_merges_) return ranks_[rank_slot(left, right)];
  return find(std::string(spelling(left)).append(spelling(right)));
}

Bpe::Merge Bpe::find_merge(std::string_view left, std::string_view right) const {
  const std::string both = std::string(left).append(right);
  const Merge merge = {find(left), find(right), find(both)};
  if (std::ranges::count(merge, kNone) == 0) return merge;
  throw std::invalid_argument("a merge makes no token, or uses none: '" + both + "'");
}

Bpe::Token Bpe::find(std::string_view text) const { return lexicon_[lexicon_slot(text)]; }

size_t Bpe::rank_slot(Token left, Token right) const {
  return probe(ranks_, uint64_t(left) << 22 ^ right, [&](uint32_t rank) {
    return merges_[rank][0] == left && merges_[rank][1] == right;
  });
}

size_t Bpe::lexicon_slot(std::string_view text) const {
  return probe(lexicon_, std::hash<std::string_view>()(text),
               [&](Token token) { return spelling(token) == text; });
}

void Bpe::check_tokens(std::span<const Token> tokens) const {
  if (std::ranges::any_of(tokens, [&](Token token) { return token >= offsets_.size() - 1; })) {
    throw std::invalid_argument("a token is not in the vocabulary");
  }
}

}  // namespace ouzel
