// Byte-pair encoding of words, over flat arrays. It knows nothing of normalizing or splitting text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/watch.h"

namespace ouzel {

// A vocabulary with its merges. Threads may share it.
class Bpe {
 public:
  using Token = uint32_t;
  using Merge = std::array<Token, 3>;  // the left half, the right half and the result

  // What a letter becomes if the lexicon has neither it, nor tokens such as <0xF0> for its bytes.
  struct Unknown {
    std::optional<Token> token;  // or else nothing
    bool fuses = false;          // a run of such letters is one token
  };

  // Token t is `spellings` from offsets[t] to offsets[t + 1].
  // The `lexicon` has the tokens that are found by their spelling: at least the letters.
  // A merge's rank is its place in `merges`, and of repeats the last counts. Without `merges`, as
  // in tiktoken, two tokens join if together they spell one in `lexicon`, whose id is the rank.
  // With `prefers_whole_words`, a word that spells a token in `lexicon` skips the merges.
  Bpe(std::string_view spellings, std::span<const uint32_t> offsets,
      std::optional<std::span<const Merge>> merges, std::span<const Token> lexicon,
      bool prefers_whole_words);

  std::string_view spelling(Token token) const;  // empty beyond the vocabulary

  // The merge that joins two spellings. Throws std::invalid_argument unless the lexicon has both,
  // and what they spell together.
  Merge find_merge(std::string_view left, std::string_view right) const;

  // Merges each piece whose id is `word_id` into tokens. The other pieces keep their `ids`.
  // A word is UTF-8, and each character is a letter.
  std::vector<Token> encode(std::span<const std::string_view> pieces, std::span<const Token> ids,
                            Token word_id, const Unknown& unknown, Watch& watch) const;

 private:
  struct Word;

  void spell(std::string_view text, const Unknown& unknown, std::vector<Token>& letters) const;
  void merge(Word& word, Watch& watch) const;
  uint32_t rank(Token left, Token right) const;
  Token find(std::string_view text) const;
  size_t rank_slot(Token left, Token right) const;
  size_t lexicon_slot(std::string_view text) const;
  void check_tokens(std::span<const Token> tokens) const;

  std::string spellings_;
  std::vector<uint32_t> offsets_;
  std::vector<Merge> merges_;
  // Hash tables: of ranks by their merge's halves, and of tokens by their spelling.
  std::vector<uint32_t> ranks_, lexicon_;
  bool lists_merges_, prefers_whole_words_;
};

}  // namespace ouzel
