"""Random tables of merges, against `tokenizers` and tiktoken."""

import json
import random

import pytest
import tokenizers

from ouzel.chat.loading import load_tokenizer
from tests.tokenizer import scripts

SEEDS = range(12)


def random_merges(draw):
    """In no order that training would give: a merge may precede its halves', or come twice."""
    tokens, merges = list("abc"), []
    while len(merges) < 80:
        left, right = draw.choices(tokens, k=2)
        if len(left + right) <= 6:
            tokens.append(left + right)
            merges.append([left, right])
    return draw.sample(merges, len(merges))


def random_texts(draw):
    """The last is one word that is too long for any slice."""
    lengths = [*(draw.randrange(1, 40) for _ in range(100)), 4097]
    texts = ["".join(draw.choices(draw.choice(["a", "ab", "abc", "abc ,"]), k=n)) for n in lengths]
    return [*texts, "".join(draw.choices("abc", k=33_001))]


@pytest.mark.parametrize("seed", SEEDS)
def test_listed_merges_give_the_ids_of_tokenizers(tiny, seed):
    draw, description = random.Random(seed), tiny.files()["tokenizer.json"] | {"added_tokens": []}
    model = description["model"]
    model.update(merges=random_merges(draw), ignore_merges=bool(seed % 2))
    for left, right in model["merges"]:
        model["vocab"].setdefault(left + right, len(model["vocab"]))
    ours = load_tokenizer(tiny.folder({"tokenizer.json": description}))
    theirs = tokenizers.Tokenizer.from_str(json.dumps(description))
    for text in random_texts(draw):
        assert ours.encode(text) == theirs.encode(text).ids, text


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_ranked_merges_give_the_ids_of_tiktoken(tmp_path, seed):
    draw, ranks = random.Random(seed), {bytes([byte]): byte for byte in range(256)}
    for left, right in random_merges(draw):
        ranks.setdefault((left + right).encode(), len(ranks))
    ours, theirs = load_tokenizer(scripts.write_kimi(tmp_path, ranks)), scripts.kimi_encoding(ranks)
    for text in random_texts(draw):
        assert ours.encode(text) == theirs.encode(text), text


@pytest.mark.parametrize("fuses", [False, True])
@pytest.mark.parametrize("unknown", [None, "<unk>"])
def test_letters_that_have_no_token_give_the_ids_of_tokenizers(tiny, unknown, fuses):
    description = tiny.files()["tokenizer.json"] | {"added_tokens": []}
    model = description["model"] | {"unk_token": unknown, "fuse_unk": fuses}
    model["vocab"]["<unk>"] = model["vocab"].pop("x")
    description["model"] = model
    ours = load_tokenizer(tiny.folder({"tokenizer.json": description}))
    theirs = tokenizers.Tokenizer.from_str(json.dumps(description))
    for text in scripts.texts(100, "abx é"):
        assert ours.encode(text) == theirs.encode(text).ids, text
