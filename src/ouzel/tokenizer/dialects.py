"""What a family of models means by its markers, where its files do not say."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

SyntaxName = Literal[
    "deepseek-v3", "deepseek-v3.1", "dsml", "gemma", "glm", "harmony", "json", "kimi", "qwen",
    "qwen-json",
]  # fmt: skip


@dataclass(frozen=True)
class Reasoning:
    """The markers around what a model thinks before it answers."""

    opener: str
    closer: str
    label: str = ""  # text that follows the opener, and is no part of the reasoning
    recurs: bool = False  # the markers keep their meaning once the answer has begun


@dataclass(frozen=True)
class Dialect:
    stops: tuple[str, ...] = ()  # each ends an answer
    signs: tuple[str, ...] = ()  # other markers by which the family is known
    spare_stops: tuple[str, ...] = ()  # end an answer too, if the vocabulary has them
    continues: tuple[str, ...] = ()  # signs that never end an answer, whatever the files list
    cue: str = ""  # in the chat template, where families share a vocabulary
    bos: str | None = None  # starts every prompt
    turns: tuple[str, ...] = ()  # open a turn, besides the marker that opens an answer
    reasoning: Reasoning | None = None
    efforts: tuple[str, ...] = ()  # the levels of reasoning that its templates know, ascending
    calls: SyntaxName = "json"  # how tool calls are written

    @property
    def markers(self) -> list[str]:
        around = [self.reasoning.opener, self.reasoning.closer] if self.reasoning else []
        return [*self.stops, *self.signs, *around, *filter(None, [self.bos])]

    def stop_ids(self, listed: Iterable[int], added_ids: Mapping[str, int]) -> frozenset[int]:
        """Correct the `listed` ids: a model's files tend to list too few, and some too many."""
        known = (added_ids[stop] for stop in (*self.stops, *self.spare_stops) if stop in added_ids)
        return frozenset([*listed, *known]) - {added_ids[marker] for marker in self.continues}


_THINK = Reasoning("<think>", "</think>")
_END_OF_TEXT = "<|endoftext|>"
_QWEN = Dialect(stops=("<|im_end|>", _END_OF_TEXT), reasoning=_THINK, calls="qwen")
_LING = Dialect(stops=("<|role_end|>",), spare_stops=(_END_OF_TEXT,), calls="glm")
_KIMI = Dialect(
    stops=("<|im_end|>",),
    signs=("<|im_middle|>", "<|tool_calls_section_begin|>"),
    spare_stops=("[EOS]",),
    turns=("<|im_system|>", "<|im_user|>"),
    calls="kimi",
)
_DEEPSEEK = Dialect(
    stops=("<｜end▁of▁sentence｜>",),
    signs=("<｜tool▁calls▁begin｜>",),
    bos="<｜begin▁of▁sentence｜>",
    turns=(
        "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>",
        "<｜tool▁outputs▁begin｜>", "<｜tool▁output▁begin｜>",
    ),
    reasoning=_THINK,
    calls="deepseek-v3.1",
)  # fmt: skip
_DIALECTS = (
    Dialect(  # Gemma 4
        stops=("<eos>", "<turn|>", "<|tool_response>"),
        bos="<bos>",
        turns=("<|tool_response>",),
        reasoning=Reasoning("<|channel>", "<channel|>", label="thought\n", recurs=True),
        calls="gemma",
    ),
    Dialect(  # gpt-oss, whose reasoning is a message of its own
        stops=("<|return|>", "<|call|>"),
        signs=("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"),
        spare_stops=(_END_OF_TEXT,),
        continues=("<|end|>",),  # it closes each message of an answer but the last
        efforts=("low", "medium", "high"),
        calls="harmony",
    ),
    Dialect(  # GLM, which ends an answer by beginning the next turn
        stops=(_END_OF_TEXT, "<|user|>", "<|observation|>"),
        signs=("[gMASK]",),
        turns=("<|system|>", "<|user|>", "<|observation|>"),
        reasoning=_THINK,
        efforts=("high", "max"),
        calls="glm",
    ),
    replace(_LING, reasoning=_THINK),
    _LING,
    replace(_DEEPSEEK, signs=("｜DSML｜",), efforts=("low", "high", "max"), calls="dsml"),  # V4
    replace(_DEEPSEEK, cue="```json", calls="deepseek-v3"),  # and R1
    _DEEPSEEK,
    replace(_DEEPSEEK, reasoning=None, calls="deepseek-v3"),  # as it was first released
    replace(_KIMI, reasoning=_THINK),
    _KIMI,
    replace(_QWEN, cue="<args-json-object>", calls="qwen-json"),  # Qwen3 and Qwen3-Next
    _QWEN,  # Qwen3-Coder, and from Qwen3.5 on
    # Nemotron 3
    replace(_QWEN, stops=("<|im_end|>",), signs=("<tool_call>",), spare_stops=("</s>",)),
    Dialect(stops=_QWEN.stops),
)


def find_dialect(markers: Container[str], template: str = "") -> Dialect:
    """The first whose markers the tokenizer has, all of them, and whose cue the template has."""
    cued = (dialect for dialect in _DIALECTS if dialect.cue in template)
    return next((d for d in cued if all(marker in markers for marker in d.markers)), Dialect())
