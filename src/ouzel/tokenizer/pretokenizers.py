"""How each family cuts text into words, for the formats that only name it: GGUF and tiktoken."""

from dataclasses import dataclass

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from ouzel.tokenizer.vocabulary import SPACE_SIGN, Merges, TokenIds, Vocabulary


@dataclass(frozen=True)
class Family:
    """The settings of a tokenizer that tokenizer.json would hold, and GGUF does not."""

    patterns: tuple[str, ...]  # each in turn splits the text into words, which no merge crosses
    byte_level: bool = True  # or else it is spelled in characters
    composes: bool = False  # normalizes to NFC
    prefers_whole_words: bool = False  # a word in the vocabulary skips the merges
    lists_merges: bool = True  # or else they follow from the order of the tokens, as in tiktoken
    adds_bos: bool = False  # where the file does not say


_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"  # a space or a sign, before a word's letters
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _words(letters: str, digits: int, signs: str = r"[^\s\p{L}\p{N}]+[\r\n]*") -> str:
    """Letters, a group of digits, signs or spaces: the pattern of most tokenizers since GPT-4's."""
    return rf"{letters}|\p{{N}}{{1,{digits}}}| ?{signs}|{_SPACES}".replace("{1,1}", "")


def _by_case(ending: str = "", limit: str = "") -> str:
    """A capital after a small letter starts a word. Marks and caseless letters count as either."""
    capital = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{limit}]"
    small = rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{limit}]"
    return f"{_LEAD}{capital}*{small}+{ending}|{_LEAD}{capital}+{small}*{ending}"


_LETTERS = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+"
_MARKED_LETTERS = rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+"
_HAN_APART = r"\p{Han}+|" + _by_case(f"{_CONTRACTION}?", limit=r"&&[^\p{Han}]")
_SIGNS_AND_SLASHES = r"[^\s\p{L}\p{N}]+[\r\n/]*"

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT4 = _words(_LETTERS, digits=3)
_GPT4O = _words(_by_case(f"{_CONTRACTION}?"), digits=3, signs=_SIGNS_AND_SLASHES)
_TEKKEN = _words(_by_case(), digits=1, signs=_SIGNS_AND_SLASHES)
_QWEN2 = _words(_LETTERS, digits=1)
_QWEN35 = _words(_MARKED_LETTERS, digits=1, signs=r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*")
_CJK = "\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff"  # common Han, and kana
_SIGNED_WORD = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
_DEEPSEEK = (  # spelled as in its tokenizer.json, so that `IN_ONE_PASS` finds that too
    r"\p{N}{1,3}",
    f"[{_CJK}]+",
    rf"{_SIGNED_WORD}|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+| ?[\p{{P}}\p{{S}}]+[\r\n]*|"
    + _SPACES,
)
# What the `Digits` step of `tokenizers` splits off. It knows a newer Unicode than \p{N} does.
DIGIT = "[\\p{N}\U00011de0-\U00011de9\U00016ff4-\U00016ff6]"


def _digits_then_gpt2(digit: str) -> str:
    """GPT-2's pattern, where each digit is a word, and acts on the text before it as its end."""
    words = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?[^\s\p{{L}}{digit}]+"
    return rf"{digit}|{words}|\s+(?![^\s{digit}])|\s+"


# Single patterns that give the same words as several in turn, in a third of the time.
IN_ONE_PASS: dict[tuple[str, ...], str] = {
    **{(digit, _GPT2): _digits_then_gpt2(digit) for digit in (r"\p{N}", DIGIT)},
    # The last pattern twice: outside digits and CJK, then inside CJK, where the rest is a word too.
    _DEEPSEEK: rf"\p{{N}}{{1,3}}|{_SIGNED_WORD}"
    rf"|[^\r\n\p{{L}}\p{{P}}\p{{S}}\p{{N}}{_CJK}]?[\p{{L}}\p{{M}}&&[^{_CJK}]]+"
    rf"| ?[\p{{P}}\p{{S}}&&[^{_CJK}]]+[\r\n]*|\s*[\r\n]+|\s+(?![^\s\p{{N}}{_CJK}])|\s+"
    rf"|[{_CJK}&&[^\p{{L}}\p{{P}}\p{{S}}]]?[{_CJK}&&\p{{L}}\p{{M}}]+|[{_CJK}&&\p{{P}}\p{{S}}]+"
    rf"|(?:[{_CJK}&&\p{{Cn}}](?![{_CJK}&&\p{{L}}\p{{M}}]))+",
}

GEMMA4 = Family((), byte_level=False, adds_bos=True)
KIMI = Family((_words(_HAN_APART, digits=3),), prefers_whole_words=True, lists_merges=False)

# By tokenizer.ggml.pre. The converter names a tokenizer by the ids that it gives for a sample, so
# one that adds BOS and one that does not have two names.
FAMILIES = {
    "bailingmoe2": Family((_QWEN2,), composes=True),  # Ling
    "deepseek-v3": Family(_DEEPSEEK, adds_bos=True),
    "glm4": Family((_GPT4,), prefers_whole_words=True),
    "glm5": Family((_GPT4,), prefers_whole_words=True),
    "gpt-2": Family((_GPT2,)),
    "gpt-4o": Family((_GPT4O,), prefers_whole_words=True),  # gpt-oss
    "inkling2": Family((_GPT4O,), prefers_whole_words=True),
    "joyai-llm": Family(_DEEPSEEK),  # DeepSeek V4
    "kimi-k2": KIMI,
    # LFM2.5 spells the pattern otherwise, and gets the same words.
    "lfm2": Family((_GPT4,), prefers_whole_words=True, adds_bos=True),
    "llama-bpe": Family((_GPT4,), prefers_whole_words=True, adds_bos=True),
    "minimax-m2": Family((_GPT4O,), composes=True),
    "pixtral": Family((_TEKKEN,), prefers_whole_words=True),  # Nemotron 3
    "qwen2": Family((_QWEN2,), composes=True),
    "qwen35": Family((_QWEN35,), composes=True),
    "smollm": Family((r"\p{N}", _GPT2)),
    # llama.cpp splits digits off first, as for starcoder. Granite's own tokenizer does not, and
    # the two disagree on spaces before a digit.
    "refact": Family((_GPT2,)),
    "starcoder": Family((r"\p{N}", _GPT2)),
    "tekken": Family((_TEKKEN,), prefers_whole_words=True, adds_bos=True),
}


def build_bpe(
    family: Family, ids: TokenIds, merges: Merges | None, added: list[tokenizers.AddedToken]
) -> tuple[tokenizers.Tokenizer, Vocabulary]:
    """The backend and the vocabulary of a `Tokenizer`. The `added` tokens are among the `ids`."""
    added_ids = {token.content: ids[token.content] for token in added}
    vocabulary = Vocabulary(ids, merges, added_ids, family.byte_level, family.prefers_whole_words)
    backend = tokenizers.Tokenizer(models.BPE(added_ids, []))
    if family.byte_level:
        if family.composes:
            backend.normalizer = normalizers.NFC()
        splits = [pre_tokenizers.Split(tokenizers.Regex(p), "isolated") for p in family.patterns]
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    else:
        backend.normalizer = normalizers.Replace(" ", SPACE_SIGN)
    backend.add_tokens(added)
    return backend, vocabulary
