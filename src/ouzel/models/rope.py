"""Rotary position embeddings (RoPE), plain, or scaled by YaRN or as in Llama 3.1."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ouzel import elementary
from ouzel.graph import Floats, Names, Tensor, Weights, ops
from ouzel.models.settings import Key, Settings

NAMES: Names = {"rope_divisors": ((), "rope_freqs.weight")}

TIME, ROW, COLUMN = range(3)  # the axes of multimodal RoPE

_PLACES = ("rope_scaling", "rope_parameters")
_ORIGINAL = "original_max_position_embeddings"
_CONTEXT_KEYS = (("max_position_embeddings", "model_max_length"), "context_length")
_LONGEST_CONTEXT = 2**31 - 1


@dataclass(frozen=True)
class Yarn:
    """YaRN: pairs that make few rotations within the original context are slowed by the factor."""

    factor: float
    original_context: int
    turns: tuple[float, float]  # beta_fast and beta_slow: the rotations between which pairs slow
    truncates: bool
    amplitude: float
    score_factor: float  # by which latent attention multiplies its scale


@dataclass(frozen=True)
class Rope:
    theta: float
    size: int  # how many of a head's values rotate
    yarn: Yarn | None = None
    divisors: tuple[float, ...] = (1,)  # of each pair's frequency, or one for all
    axes: tuple[int, ...] = ()  # of each pair, in multimodal RoPE

    def frequencies(self) -> Floats:
        """The angle per position of each pair of values."""
        pairs = np.arange(self.size // 2)
        powers = [elementary.power(self.theta, -2 * pair / self.size) for pair in pairs.tolist()]
        plain = np.divide(powers, self.divisors)
        if not (yarn := self.yarn):
            return np.asarray(plain, np.float32)
        periods = [yarn.original_context / (2 * math.pi * turns) for turns in yarn.turns]
        first, last = (
            self.size * np.array([*map(elementary.log, periods)]) / (2 * elementary.log(self.theta))
        )
        if yarn.truncates:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, self.size - 1)
        slowed = np.clip((pairs - first) / (last - first or 0.001), 0, 1)
        stretched: Floats = (plain * (1 - slowed + slowed / yarn.factor)).astype(np.float32)
        return stretched

    def rotation(self, tokens: Tensor, *, stride: int = 1, sign: int = 1) -> Tensor:
        amplitude = self.yarn.amplitude if self.yarn else 1
        return ops.rotation(tokens, self.frequencies() * sign, amplitude, stride, self.axes)

    def with_stored_divisors(self, weights: Weights) -> "Rope":
        """GGUF has no keys for Llama 3.1's scaling, and holds its result as a tensor."""
        if "rope_divisors" not in weights:
            return self
        return replace(self, divisors=tuple(weights.vector("rope_divisors", self.size // 2)))


def read_plain(settings: Settings, size: int, theta: float | None = None) -> Rope:
    """RoPE for a model that allows no scaling. `theta` is the default base."""
    require_unscaled(settings)
    return Rope(_read_theta(settings, theta), size)


def read(settings: Settings, size: int) -> Rope:
    return Rope(_read_theta(settings), size, read_yarn(settings))


def read_interleaved(settings: Settings, size: int) -> Rope:
    """Like `read`, but pairs take turns among the axes, until the sections are used up."""
    keys = (_within(_PLACES, "mrope_section"), "rope.dimension_sections")
    sections = settings.get(*keys, default=[11, 11, 10])
    if not isinstance(sections, list) or list(map(type, sections[:3])) != [int] * 3:
        settings.refuse(*keys, "a list of three integers")
    axes = (pair % 3 if pair < 3 * sections[pair % 3] else TIME for pair in range(size // 2))
    return replace(read(settings, size), axes=tuple(axes))


def read_llama3(settings: Settings, size: int, theta: float) -> Rope:
    """Like `read`, but also allows Llama 3.1's scaling, which slows pairs that turn seldom."""
    plain = Rope(_read_theta(settings, theta), size)
    if settings.is_gguf or _read_kind(settings, _PLACES, "yarn", "llama3") != "llama3":
        return replace(plain, yarn=read_yarn(settings))
    factor = settings.number(_within(_PLACES, "factor"), None)
    high = settings.number(_within(_PLACES, "high_freq_factor"), None)
    low = settings.number(_within(_PLACES, "low_freq_factor"), None, most=high)
    turns = plain.frequencies() * _read_original_context(settings, _PLACES) / (2 * math.pi)
    return replace(plain, divisors=tuple(1 / np.interp(turns, (low, high), (1 / factor, 1))))


def read_longest_context(settings: Settings) -> int:
    """The model's context. YaRN extends it, even where the config's own length was not raised."""
    places = ("rope_parameters.compress", *_PLACES)
    kinds = [settings.get(key, "rope.scaling.type") for key in _kind_keys(places)]
    yarn = read_yarn(settings, places) if "yarn" in kinds else None
    extended = round(yarn.factor * yarn.original_context) if yarn else 0
    return max(settings.integer(*_CONTEXT_KEYS), min(extended, _LONGEST_CONTEXT))


def read_size(settings: Settings, head_size: int, share: float) -> int:
    """How many of a head's values rotate. `share` is the default partial rotary factor."""
    keys = (
        (*_within(_PLACES, "partial_rotary_factor"), "partial_rotary_factor"),
        "rope.dimension_count",
    )
    value = settings.number(*keys, default=share * head_size if settings.is_gguf else share)
    size = int(value if settings.is_gguf else value * head_size)
    if size % 2 or not 0 < size <= head_size:
        settings.refuse(*keys, f"an even part of the head's {head_size} values")
    return size


def require_unscaled(settings: Settings) -> None:
    _read_kind(settings, _PLACES)


def require_one_section(settings: Settings) -> None:
    """Refuse multimodal RoPE, which variants that see images have, such as GLM 4.5V."""
    settings.forbid(
        (*_within(_PLACES, "mrope_section"), "mrope_section"), "rope.dimension_sections"
    )


def require_whole(settings: Settings, head_size: int | None = None) -> None:
    """Refuse a partial rotary factor, for a model in which all of a head's values rotate."""
    if head_size:
        settings.choice(None, "rope.dimension_count", head_size)
    for key in (*_within(_PLACES, "partial_rotary_factor"), "partial_rotary_factor"):
        settings.choice(key, None, 1)


def read_yarn(
    settings: Settings, places: tuple[str, ...] = _PLACES, amplitude: float | None = None
) -> Yarn | None:
    """YaRN's settings, if it is on. `amplitude` replaces the default of `attention_factor`."""

    def keys(name: str, gguf_name: str | None) -> tuple[Key, Key]:
        return _within(places, name), gguf_name and f"rope.scaling.{gguf_name}"

    def growth(rate: float) -> float:
        return 1 + 0.1 * rate * elementary.log(max(factor, 1))

    if _read_kind(settings, places, "yarn") != "yarn":
        return None
    settings.choice(*keys("extrapolation_factor", "yarn_ext_factor"), 1)
    settings.choice(*keys("attn_factor", None), 1)
    factor = settings.number(*keys("factor", "factor"))
    score_rate = settings.optional_number(*keys("mscale_all_dim", "yarn_log_multiplier")) or 0
    if settings.is_gguf:  # GGUF holds a tenth of mscale_all_dim, and mscale equals that
        rate = score_rate = 10 * score_rate
    else:
        rate = settings.optional_number(*keys("mscale", None)) or 0
    amplitude = amplitude or (
        growth(rate) / growth(score_rate) if rate and score_rate else growth(1)
    )
    return Yarn(
        factor=factor,
        original_context=_read_original_context(settings, places),
        turns=(
            settings.number(*keys("beta_fast", "yarn_beta_fast"), 32),
            settings.number(*keys("beta_slow", "yarn_beta_slow"), 1),
        ),
        # The first GGUF files of gpt-oss leave out that its ramp is not truncated.
        truncates=settings.flag(
            *keys("truncate", "yarn_truncate"), settings.model_type != "gpt-oss"
        ),
        amplitude=settings.number(*keys("attention_factor", "yarn_attn_factor"), amplitude),
        score_factor=growth(score_rate) * growth(score_rate),
    )


def _read_kind(settings: Settings, places: tuple[str, ...], *scaled: str) -> object:
    settings.forbid(_within(places, "llama_4_scaling_beta"), "attention.temperature_scale")
    if settings.is_gguf:
        settings.choice(None, "rope.scaling.attn_factor", 1)
        if settings.get(None, "rope.scaling.type") is None:  # a factor alone is a linear scaling
            settings.choice(None, ("rope.scaling.factor", "rope.scale_linear"), 1, 0)
        return settings.choice(None, "rope.scaling.type", "none", *scaled)
    for place in places:
        if not isinstance(settings.get(place, None, {}), Mapping):
            settings.refuse(place, None, "an object or null")
    keys = _kind_keys(places)
    kinds = [settings.choice(key, None, "default", *scaled) for key in keys]
    kind = next((kind for kind in kinds if kind in scaled), "default")
    if settings.get(keys) is None and settings.get(_within(places, "factor"), None, 1) != 1:
        settings.refuse(keys, None, "the kind of scaling that its factor is for")
    return kind


def _read_original_context(settings: Settings, places: tuple[str, ...]) -> int:
    return settings.integer(
        (_ORIGINAL, *_within(places, _ORIGINAL), "max_position_embeddings"),
        ("rope.scaling.original_context_length", "context_length"),
    )


def _kind_keys(places: tuple[str, ...]) -> tuple[str, ...]:
    return (*_within(places, "rope_type"), *_within(places, "type"))


def _read_theta(settings: Settings, default: float | None = None) -> float:
    keys = ((*_within(_PLACES[::-1], "rope_theta"), "rope_theta"), "rope.freq_base")
    theta = settings.number(*keys, default)
    if theta == 1:
        settings.refuse(*keys, "a base other than 1")
    return theta


def _within(places: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(f"{place}.{name}" for place in places)
