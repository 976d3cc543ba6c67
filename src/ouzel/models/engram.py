"""Engram: before some layers, the streams take in embeddings of the last few tokens' n-grams.

Each such layer has a table, which stays on the disk, and a hash of its own. Tokens that differ only
in case, accents or spacing hash alike.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, count, islice

import numpy as np
from numpy.typing import NDArray

from ouzel.errors import ModelError
from ouzel.formats import Source, StoredTensor, read_json
from ouzel.formats.problems import damaged
from ouzel.graph import Names, NgramHash, Tensor, Weights, nodes, ops
from ouzel.models.settings import Settings

# llama.cpp joins the tables, multiplies the gate's two factors, and keeps the hash in keys. ISTA's
# first files have a table for each layer, and the hash in tensors. Safetensors do not hold it.
_HASH_KEYS = {
    "multipliers": "ple.layer_multipliers",
    "primes": "ple.head_vocab_sizes",
    "offsets": "ple.head_offsets",
}
NAMES: Names = {
    "engram_tables": ((), "per_layer_token_embd.weight"),
    "engram_table": ("layers.{}.engram.embed.weight", "blk.{}.engram_embd.weight"),
    "engram_key_value": (
        "layers.{}.engram.wkv.weight",
        ("blk.{}.engram_kv.weight", "blk.{}.engram_wkv.weight"),
    ),
    "engram_gate": ((), "blk.{}.engram_gate.weight"),
    "engram_q": ("layers.{}.engram.q_weight", "blk.{}.engram_q.weight"),
    "engram_k": ("layers.{}.engram.k_weight", "blk.{}.engram_k.weight"),
    **{f"engram_{name}": ((), f"engram_{name}.weight") for name in (*_HASH_KEYS, "token_map")},
}

_TOKEN_MAP_KEY = "engram.token_map"
_CLASS_COUNT_KEY = "engram_compressed_vocab_size"
_LEAST_MATCH = 1e-6
_SEED_STEP = 10007  # times a layer's index, it seeds that layer's multipliers
_MOST_ID = 2**31 - 1


@dataclass(frozen=True)
class Config:
    layers: tuple[int, ...]  # before which they enter
    longest: int  # in tokens
    heads: int  # of all lengths together
    size: int  # of a head's row
    padding: int  # the token that stands for those before position 0
    least_rows: int  # of a head, or 0 where the file lists them
    class_count: int  # of tokens that hash alike, or 0 where the config does not say
    constants: dict[str, tuple[int, ...]]  # of all layers' hashes, if the config has them

    def constant_count(self, name: str) -> int:
        """For one layer."""
        return self.longest if name == "multipliers" else self.heads


def read_config(settings: Settings) -> Config | None:
    def keys(name: str, gguf_name: str) -> tuple[str, tuple[str, str]]:
        return name, (gguf_name, name)

    for key in ("engram.source", "engram.file", "engram.num_embeddings", _TOKEN_MAP_KEY):
        settings.get("engram_num_embeddings", key)
    layer_keys = ("engram_layer_ids", ("ple.layers", "engram.layer_ids"))
    layers = settings.layer_indices(*layer_keys)
    settings.choice(None, "engram.present", bool(layers))
    size_keys = keys("engram_head_dim", "embedding_length_per_layer_input")
    longest_keys = keys("engram_max_ngram_size", "ple.ngram_size")
    heads_keys = keys("engram_n_heads", "ple.heads_per_ngram")
    padding_keys = keys("engram_pad_token_id", "engram.pad_token_id")
    least_rows = settings.integer("engram_vocab_size", "engram_vocab_size", 0, least=0)
    class_count = settings.integer(_CLASS_COUNT_KEY, _CLASS_COUNT_KEY, 0, least=0)
    if not layers:
        for unused in (size_keys, longest_keys, heads_keys, padding_keys):
            settings.get(*unused)
        return None

    if not settings.is_gguf:
        least_rows = settings.integer("engram_vocab_size", None, least=2)
    longest = settings.integer(*longest_keys, least=2, most=nodes.MAX_NGRAM)
    config = Config(
        layers=layers,
        longest=longest,
        heads=(longest - 1) * settings.integer(*heads_keys, most=256),
        size=settings.integer(*size_keys, most=nodes.MAX_HEAD_SIZE),
        padding=settings.integer(*padding_keys, least=0),
        least_rows=least_rows,
        class_count=class_count,
        constants={},
    )
    for name, key in _HASH_KEYS.items() if settings.get(None, "ple.layers") else ():
        total = len(layers) * config.constant_count(name)
        config.constants[name] = settings.integers(None, key, total)
    return config


def hash_all(config: Config, weights: Weights, tokens: Tensor) -> dict[int, nodes.HashNgrams]:
    """By layer. Each table's rows are read while the experts of the layer before it run."""
    hashed = (ops.hash_ngrams(tokens, [table], by) for table, by in _hashes(config, weights))
    return dict(zip(config.layers, hashed, strict=True))


def recall(
    x: Tensor, hashed: nodes.HashNgrams, weights: Weights, streams: int, norm_epsilon: float
) -> Tensor:
    """Each stream gains one value, by how well it matches a key."""
    rows, width = ops.embed_ngrams(hashed), x.width // streams
    both = ops.matmul(rows, weights["engram_key_value"], x.width + width)
    keys, value = ops.split(both, x.width, width)
    factors = ("engram_gate",) if "engram_gate" in weights else ("engram_q", "engram_k")
    gate = np.prod([weights.floats(role, streams, width) for role in factors], axis=0)
    queries = ops.norm_streams(x, gate, norm_epsilon)
    keys = ops.rms_norm(keys, width, norm_epsilon)
    matches = ops.match_streams(queries, keys, streams, _LEAST_MATCH)
    return ops.add_to_streams(x, value, ops.sigmoid(matches))


def _hashes(config: Config, weights: Weights) -> Iterator[tuple[StoredTensor, NgramHash]]:
    """Each layer's table and hash."""
    token_map = _token_map(config, weights)
    constants, heads, longest = _constants(config, weights, token_map), config.heads, config.longest
    first_row = 0
    for order, layer in enumerate(map(weights.layer, config.layers)):
        if "engram_table" not in layer and "engram_tables" not in layer:
            raise ModelError(
                f"{weights.checkpoint.name} lacks its Engram table; put the file that has Engram "
                "in its name beside it, or download the model again"
            )
        is_joined = "engram_tables" in layer
        (table,) = layer.shards("engram_tables" if is_joined else "engram_table", "", config.size)
        counts = constants["primes"][order * heads :][:heads]
        offsets = constants["offsets"][order * heads :][:heads]
        starts = tuple(is_joined * first_row + offset - offsets[0] for offset in offsets)
        multipliers = constants["multipliers"][order * longest :][:longest]
        padding = int(token_map[config.padding])
        yield table, NgramHash(multipliers, starts, counts, padding, False, token_map)
        first_row += sum(counts)


def _constants(
    config: Config, weights: Weights, token_map: NDArray[np.int32]
) -> dict[str, tuple[int, ...]]:
    """The multipliers, the heads' numbers of rows and their first rows, for all layers in turn."""
    if weights.checkpoint.format != "gguf":
        primes = _primes(config)
        return {
            "multipliers": _multipliers(config, int(token_map.max()) + 1),
            "primes": primes,
            "offsets": tuple(accumulate(primes[:-1], initial=0)),
        }

    def stored(name: str) -> tuple[int, ...]:
        shape = (len(config.layers), config.constant_count(name))
        values = config.constants.get(name) or weights.integers(f"engram_{name}", *shape)
        if values and min(values) < 0:
            raise ModelError(
                f"{weights.checkpoint.name} has a negative number among the {name} of its Engram; "
                "download it again"
            )
        return values or (1,) * math.prod(shape)  # any will do for a model that is not downloaded

    return {name: stored(name) for name in _HASH_KEYS}


def _primes(config: Config) -> tuple[int, ...]:
    primes = (n for n in count(config.least_rows) if (n % np.arange(2, math.isqrt(n) + 1)).all())
    return tuple(islice(primes, len(config.layers) * config.heads))


def _multipliers(config: Config, class_count: int) -> tuple[int, ...]:
    """Odd numbers whose products with an id fit in 63 bits, as the publisher's code draws them."""
    bound = (2**63 - 1) // class_count // 2
    draws = (np.random.default_rng(_SEED_STEP * layer) for layer in config.layers)
    return tuple(
        2 * n + 1 for rng in draws for n in rng.integers(0, bound, config.longest).tolist()
    )


def _token_map(config: Config, weights: Weights) -> NDArray[np.int32]:
    """The class of each token."""
    checkpoint, vocabulary = weights.checkpoint, weights["embedding"].shape[0]
    if config.padding >= vocabulary:
        raise ModelError(
            f"{checkpoint.name} pads its n-grams with the token {config.padding}, and has only "
            f"{vocabulary}; restore its config"
        )
    if checkpoint.format != "gguf":
        if not (source := checkpoint.companions.get("tokenizer.json")):
            return np.zeros(vocabulary, np.int32)  # such a model can be described, but not loaded
        classes = _token_classes(source)
        if config.class_count not in (0, found := max(classes) + 1):
            raise ModelError(
                f"{source.name} has {found} classes of tokens, where the model's "
                f"{_CLASS_COUNT_KEY} is {config.class_count}; use the tokenizer that it came with"
            )
        return np.array((classes + [classes[config.padding]] * vocabulary)[:vocabulary], np.int32)
    if "engram_token_map" in weights:
        return weights.ids("engram_token_map", vocabulary, below=_MOST_ID)
    key = f"{checkpoint.metadata['general.architecture']}.{_TOKEN_MAP_KEY}"
    listed = np.asarray(checkpoint.metadata.get(key, ()))
    if listed.shape != (vocabulary,) or listed.dtype.kind not in "iu" or (listed >> 31).any():
        raise ModelError(
            f"in {checkpoint.name}, {key} is not a list of {vocabulary} ids; download it again"
        )
    return listed.astype(np.int32)


def _token_classes(source: Source) -> list[int]:
    """Tokens are in one class if their texts are alike once normalized. Classes count up by id."""
    from tokenizers import Regex, decoders, normalizers  # not for commands that load no model

    description = read_json(source)
    try:
        spellings = {id: spelling for spelling, id in description["model"]["vocab"].items()}
        spellings |= {added["id"]: added["content"] for added in description["added_tokens"]}
        del description
        decoder = decoders.ByteLevel()
        texts = [(spellings[id], decoder.decode([spellings[id]])) for id in range(len(spellings))]
    except (AttributeError, KeyError, TypeError):
        raise damaged(source, "it does not give each id one token") from None

    fold = normalizers.Sequence([
        normalizers.NFKC(), normalizers.NFD(), normalizers.StripAccents(), normalizers.Lowercase(),
        normalizers.Replace(Regex(r"[ \t\r\n]+"), " "),
    ])  # fmt: skip
    strip, classes = normalizers.Strip(), dict[str, int]()

    def plain(spelling: str, text: str) -> str:
        if "\ufffd" in text:  # part of a character
            return spelling
        folded = fold.normalize_str(text)
        return (folded if folded == " " else strip.normalize_str(folded)) or text

    return [classes.setdefault(plain(*token), len(classes)) for token in texts]
