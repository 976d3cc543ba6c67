"""Keeps what users write from becoming special tokens, which give a chat its structure.

`tokenizers` picks out added tokens first, and normalizes the text between them afterwards. So a
special token is escaped by putting `WEDGE` into it, which the normalizer removes. A user who writes
the wedge gains nothing: it is removed only once the special tokens have been picked out.
"""

import re
import secrets
from collections.abc import Sequence
from itertools import pairwise

import tokenizers
from tokenizers import normalizers


def sentinel() -> str:
    """Random digits: they are in no real text, and survive `tojson`, `upper` and `trim`."""
    return f"{secrets.randbelow(10**20):020}"


WEDGE = sentinel()

# Tokens such as </think> are seldom flagged as special. Nor are DeepSeek's DSML between wide bars,
# and its starts of tags, such as "<dsml:". Other added tokens are words or spaces.
_BRACKETED = re.compile(r"\s*(?:[<\[｜].*[>\]｜]|</?\w.*)\s*")


class SpecialTokens:
    """Finds and escapes one tokenizer's special tokens, and makes its normalizer remove wedges."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        added = backend.get_added_tokens_decoder().values()
        special = [token for token in added if token.special or _BRACKETED.fullmatch(token.content)]
        for token in special:
            if token.normalized:  # it would be looked for after its wedge has gone
                settings = token.__getstate__()
                settings.update(normalized=False)
                backend.add_tokens([tokenizers.AddedToken(**settings)])
        own = [backend.normalizer] if backend.normalizer is not None else []
        backend.normalizer = normalizers.Sequence([normalizers.Replace(WEDGE, ""), *own])

        self._texts = [token.content for token in special]
        self._longest = max(map(len, self._texts), default=0)
        # Wedging each final letter that begins some token would spoil keys, such as "role".
        self._openers = {text[0] for text in self._texts if not text[0].isalnum()}
        # Looking ahead finds tokens that overlap. A template may change a string's case.
        # Testing the first character alone is 25 times faster than trying each token.
        firsts = re.escape("".join({text[0] for text in self._texts}))
        any_special = f"(?=[{firsts}])(?={'|'.join(map(re.escape, self._texts))})"
        self._start = re.compile(any_special if firsts else "(?!)", re.IGNORECASE)

    def count(self, text: str) -> int:
        return sum(1 for _ in self._start.finditer(text))

    def completions(self, template: str | None = None) -> re.Pattern[str]:
        """Matches the start of a string that would finish a special token which a template begins.

        A template that writes `'<' + key + '>'` makes one from the key "think". With no `template`,
        any special token counts as begun, up to its first letter.
        """
        source = template or ""
        for text in self._texts:
            source = source.replace(text, " ")
        rests = set()
        for text in self._texts:
            for at in range(1, len(text)):
                begun, rest = text[:at], text[at:]
                if template is None:
                    is_begun = not any(map(str.isalnum, begun))
                else:
                    is_begun = any(begun + end in source for end in ("'", '"', "{{"))
                if is_begun:  # the template may finish it too, with the signs at its end
                    name = re.sub(r"(?<=\w)\W+$", "", rest)
                    stops = (re.escape(rest[:end]) for end in range(len(name), len(rest)))
                    rests |= {re.escape(rest), *(rf"{stop}\s*\Z" for stop in stops)}
        return re.compile(rf"\s*(?={'|'.join(sorted(rests)) or '(?!)'})", re.IGNORECASE)

    def escape(self, text: str) -> str:
        """Make every special token in `text` encode as ordinary text."""
        starts = {match.start() for match in self._start.finditer(text)}
        # A template may trim this string, and write another that finishes a token begun here.
        end = len(text.rstrip())
        last = range(max(end - self._longest, 0), end)
        starts.update(start for start in last if self._begins_token(text[start:end]))
        cuts = [0, *sorted(start + 1 for start in starts), len(text)]
        return WEDGE.join(text[start:stop] for start, stop in pairwise(cuts))

    def escape_around(self, text: str, kept: Sequence[str]) -> str:
        """Escape every special token but those that are `kept`."""
        parts = re.split(f"({'|'.join(map(re.escape, kept))})", text)
        parts[::2] = map(self.escape, parts[::2])
        return "".join(parts)

    def _begins_token(self, text: str) -> bool:
        return text[0] in self._openers and any(token.startswith(text) for token in self._texts)
