"""Tiny tokenizers for each format of calls, and ways to drive the parser and the grammars."""

import json
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import jsonschema
import numpy as np
import pytest
import tokenizers

from ouzel.chat.calls.parser import make_parser
from ouzel.chat.formats import all_formats
from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.loading import load_tokenizer
from tests.tokenizer.files import write_folder

_THINK = ["<think>", "</think>"]
_TOOL_TAGS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
_QWEN = ["<|im_end|>", "<|endoftext|>", *_THINK]
_DEEPSEEK = [
    "<｜end▁of▁sentence｜>", "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>", *_THINK,
    "<｜tool▁sep｜>",
    *(f"<｜tool▁{part}▁{edge}｜>" for part in ("calls", "call", "outputs", "output")
      for edge in ("begin", "end")),
]  # fmt: skip
_MINIMAX_TAGS = ["<minimax:tool_call>", "</minimax:tool_call>"]
_UNFLAGGED = ["｜DSML｜", "<dsml:", "</dsml:", *_MINIMAX_TAGS]  # as special
SPECIAL_TOKENS = {
    "gemma": [
        "<eos>", "<bos>", "<turn|>", "<|tool_response>", "<|channel>", "<channel|>",
        "<|tool_call>", "<tool_call|>", '<|"|>',
    ],
    "qwen": [*_QWEN, "<tool_call>", "</tool_call>"],
    "qwen-spelled": _QWEN,
    "granite": ["<|end_of_text|>", "<|tool_call|>", "<filename>"],
    "other": ["</s>"],
    "qwen3": [*_QWEN, *_TOOL_TAGS, "<|im_start|>"],
    "nemotron": ["<|im_end|>", "<|im_start|>", *_THINK, *_TOOL_TAGS],
    "glm": [
        "<|observation|>", "<|endoftext|>", "<|user|>", "<|system|>", "<|assistant|>", "[gMASK]",
        "<sop>", *_THINK, *_TOOL_TAGS, "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>",
    ],
    "ling": ["<|role_end|>", "<role>", "</role>", *_THINK, *_TOOL_TAGS],
    "deepseek-v3": _DEEPSEEK,
    "deepseek-v3.1": _DEEPSEEK,
    "deepseek-v4": [*_DEEPSEEK, *_UNFLAGGED],
    "deepseek-v4.1": [*_DEEPSEEK, "<｜System｜>", *_UNFLAGGED],
    "kimi": [
        "<|im_end|>", "<|im_user|>", "<|im_assistant|>", "<|im_system|>", "<|im_middle|>",
        "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
        "<|tool_call_argument_begin|>", "<|tool_call_end|>", *_THINK,
    ],
    "llama3": [
        "<|eot_id|>", "<|eom_id|>", "<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>",
    ],
    "lfm": [
        "<|im_end|>", "<|im_start|>", "<|startoftext|>", "<|endoftext|>", *_THINK,
        "<|tool_call_start|>", "<|tool_call_end|>",
    ],
    "minimax": ["[e~[", "]~!b[", "]~b]", *_THINK, *_MINIMAX_TAGS],
    "inkling": [
        "<|content_model_end_sampling|>", "<|end_message|>", "<|content_text|>", "<|content_xml|>",
        "<|content_thinking|>", "<|content_invoke_tool_json|>",
        *(f"<|message_{role}|>" for role in ("system", "user", "model", "tool")),
    ],
    "kimi-k3": ["<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>"],
    "gpt-oss": [
        "<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|channel|>", "<|constrain|>",
        "<|message|>",
    ],
}  # fmt: skip
IN_MESSAGES = ("gpt-oss", "inkling", "kimi-k3")  # whose calls never lie amid the answer's text
CUES = {  # as their templates have them
    "qwen3": "<args-json-object>", "deepseek-v3": "```json", "llama3": "<|start_header_id|>",
}  # fmt: skip

# A chat format for each style in which `outputs.py` writes calls.
_FORMATS = {
    "deepseek-v3": "deepseek-v3", "deepseek-v3.1": "deepseek-v3.1", "dsml": "deepseek-v4",
    "gemma": "gemma4", "glm": "glm", "harmony": "gpt-oss", "json": "generic", "kimi": "kimi",
    "qwen": "qwen3.5", "qwen-json": "qwen3",
}  # fmt: skip
SYNTAXES = {style: all_formats()[name].calls for style, name in _FORMATS.items()}
# Any other syntax is a style that has its format's name.
SYNTAXES |= {n: f.calls for n, f in all_formats().items() if f.calls not in SYNTAXES.values()}


def style_of(tokenizer):
    return next(style for style, syntax in SYNTAXES.items() if syntax is tokenizer.format.calls)


def grammar_for(tokenizer, prompt, tool_config, schema):
    tool_config = replace(tool_config, has_schema=schema is not None)
    return write_grammar(tokenizer, prompt, tool_config, schema)


def slow_but(*quick, among=SPECIAL_TOKENS):
    """The families as parameters."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in among]


# Tokens that span the seams of a grammar, and that lead a random walk to them.
WORDS = [
    '{"', '":', '",', '"}', '"}}', "}]", '": "', "},", "]}", ">\n", "\n<", "\n\n", "  ", "é🦦",
    "\n</parameter>\n", "</parameter>", "<parameter=", "</function>", "<function=", "<tool_call",
    "a<tool_call>\n", "a<|tool_call>c", "call:", "null", "true", "\\n",
    "</arg_value>", "a</", '"</', ">></", "a<",
]  # fmt: skip


def write_vocabulary(family, folder, template=None, words=WORDS):
    byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = [byte_level.pre_tokenize_str(word)[0][0] for word in words]
    vocabulary = {text: i for i, text in enumerate([*sorted(byte_level.alphabet()), *words])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = byte_level, tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(
        [special for special in SPECIAL_TOKENS[family] if special not in _UNFLAGGED]
    )
    backend.add_tokens([special for special in SPECIAL_TOKENS[family] if special in _UNFLAGGED])
    settings = {
        "eos_token": SPECIAL_TOKENS[family][0],
        "chat_template": template or CUES.get(family),
    }
    if family.startswith("deepseek"):
        settings["bos_token"] = _DEEPSEEK[1]
    elif family == "lfm":
        settings["bos_token"] = "<|startoftext|>"
    files = {"tokenizer.json": json.loads(backend.to_str()), "tokenizer_config.json": settings}
    return write_folder(folder, files)


def make_tokenizer(family, folder):
    return load_tokenizer(write_vocabulary(family, folder))


class Families(dict):
    """Each family's tokenizer, made when it is first asked for."""

    def __init__(self, tmp_path_factory):
        self._new_folder = lambda: tmp_path_factory.mktemp("v")

    def __missing__(self, family):
        return self.setdefault(family, make_tokenizer(family, self._new_folder()))


def encode(tokenizer, text):
    """Without BOS. A ¦ splits a special token into ordinary tokens."""
    skipped = len(tokenizer.encode(""))
    return [token for part in text.split("¦") for token in tokenizer.encode(part)[skipped:]]


class Parsed(NamedTuple):
    answer: str = ""
    calls: list = []  # noqa: RUF012  # (name, arguments)
    reasoning: str = ""


def parse(tokenizer, ids, tool_config, prompt="", *, is_cut=False, has_schema=False):
    tool_config = replace(tool_config, has_schema=has_schema)
    parser = make_parser(tokenizer, encode(tokenizer, prompt), tool_config)
    parts = [*map(parser.push, ids), parser.flush(is_cut)]
    calls = [call for part in parts for call in part.calls]
    assert len({call.id for call in calls}) == len(calls)
    parsed = Parsed(
        "".join(part.answer for part in parts),
        [(call.name, call.arguments) for call in calls],
        "".join(part.reasoning for part in parts),
    )
    json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()
    return parsed


class _CompiledOnce:
    """Stands for a grammar, and starts each answer from a copy, as compiling takes longer."""

    def __init__(self, grammar):
        self.grammar, self._matcher = grammar, None

    def start(self, tokens):
        self._matcher = self._matcher or self.grammar.start(tokens)
        return self._matcher.deep_copy()


class Walker:
    """A model that draws at random, but leans to special tokens and punctuation so that it ends."""

    def __init__(self, tokenizer, trie):
        self._tokenizer, self._trie = tokenizer, trie
        self._compiled = _CompiledOnce(None)
        self._openers = tokenizer.format.calls.openers
        texts = list(map(tokenizer.token_bytes, range(tokenizer.size)))
        specials, words = set(tokenizer.added_ids.values()), [word.encode() for word in WORDS]
        kinds = [
            "special" if token in specials
            else "word" if text in words
            else "seam" if re.fullmatch(rb'["\]},:>]', text)
            else "other"
            for token, text in enumerate(texts)
        ]  # fmt: skip
        if style_of(tokenizer) == "lfm":  # Python has more signs that end something
            kinds = [
                "seam" if t in (b"'", b")", b"=") else k for t, k in zip(texts, kinds, strict=True)
            ]
        counts = Counter(kinds)
        self._logits = -np.log([counts[kind] for kind in kinds], dtype=np.float32)
        self._logits[list(tokenizer.stop_ids)] -= 2
        # Code would quote the calls that follow it.
        quoting = {at for at, text in enumerate(texts) if re.search(b"[`~]", text)}
        self._logits[list(quoting - specials)] = -30
        self._specials = list(specials)  # grow likelier as a walk goes on
        self._enders = list(tokenizer.stop_ids)  # far likelier in a long walk
        self._slashes = []  # likelier still after a <; anywhere else they would fill a string
        if "｜DSML｜" in tokenizer.format.signs:  # only a slash tells an end from a start
            self._logits[[at for at, text in enumerate(texts) if text.endswith(b"/")]] = -2
            self._enders.append(tokenizer.added_ids["｜DSML｜"])
            self._slashes = [texts.index(b"/")]
        if style_of(tokenizer) == "minimax":  # whose long tags leave a walk little room
            self._enders.append(texts.index(b"\n</parameter>\n"))
            self._enders.append(tokenizer.added_ids[_MINIMAX_TAGS[1]])
            self._slashes = [texts.index(b"/")]

    def walk(self, grammar, seed, start=()):
        """The tokens from `start` to the stop, or None if that has not come in time."""
        if self._compiled.grammar is not grammar:
            self._compiled = _CompiledOnce(grammar)
        constraint, random = self._trie.constrain(self._compiled), np.random.default_rng(seed)
        for token in (ids := list(start)):
            constraint.accept(token)
        while len(ids) < 600:
            logits = self._logits.copy()
            logits[self._specials] += len(ids) / 100
            logits[self._enders] += 10 * (len(ids) > 200)
            if len(ids) > 200 and self._tokenizer.token_bytes(ids[-1]).endswith(b"<"):
                logits[self._slashes] += 20
            constraint.restrict(logits)
            odds = np.cumsum(np.exp(logits), dtype=np.float64)
            token = int(np.searchsorted(odds, random.random() * odds[-1], side="right"))
            assert token in self._tokenizer.stop_ids or not constraint.is_complete
            constraint.accept(token)
            if token in self._tokenizer.stop_ids:
                return ids
            ids.append(token)
        return None

    def check_calls(self, grammar, tool_config, seeds, prompt="", start=()):
        """Whatever the grammar allows is parsed into valid calls. Counts the walks with some."""
        tools, count = {tool.name: tool for tool in tool_config.allowed}, 0
        for ids in filter(None, (self.walk(grammar, seed, start) for seed in seeds)):
            parsed, text = (
                parse(self._tokenizer, ids, tool_config, prompt),
                self._tokenizer.decode(ids),
            )
            assert not any(opener in parsed.answer for opener in self._openers), text
            if tool_config.is_required:
                assert parsed.calls, text
                assert not parsed.answer.strip(), text
            for name, arguments in parsed.calls:
                if tool_config.is_required or tools[name].is_strict:
                    validator = jsonschema.Draft202012Validator(tools[name].parameters)
                    assert validator.is_valid(arguments), (text, arguments)
            count += bool(parsed.calls)
        return count


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


STRING, INTEGER = {"type": "string"}, {"type": "integer"}
_NODE = {"type": "object", "properties": {"v": STRING, "next": {"$ref": "#/$defs/node"}}}
SCHEMAS = {
    "none": {},
    "free": {"type": "object"},
    "scalars": record(s=STRING, i=INTEGER, n={"type": "number"}, b={"type": "boolean"}, x={}),
    "optional": {"properties": {"b": STRING, "a": INTEGER, "c": STRING, "no": False}},
    "some": {"properties": {"a": STRING, "ab": INTEGER, "c": STRING}, "required": ["ab"]},
    "bounded": record(
        s={"type": "string", "minLength": 2, "maxLength": 5},
        i={"type": "integer", "minimum": 3, "maximum": 40, "multipleOf": 3},
        n={"type": "number", "exclusiveMinimum": 0, "maximum": 1},
    ),
    "patterns": record(
        p={"type": "string", "pattern": '^["0-9]{1,3}$'}, d={"type": "string", "format": "date"}
    ),
    "listed": record(
        e={"enum": ["7", "null", "", "a\nb", '"q"']},
        m={"enum": ["7", 8, None, True, [1, "é"], {"a": "1"}]},
        t={"type": "string", "enum": ["a", None]},
        c={"const": "true"},
    ),
    "unions": record(
        a={"type": ["string", "null"]},
        b={"anyOf": [STRING, {"type": "array", "items": INTEGER}]},
        c={"oneOf": [{"type": "string", "maxLength": 2}, {"type": "integer", "minimum": 50}]},
        d={"anyOf": [record(k=STRING), record(k={"type": "string", "pattern": "^a$"}, z=INTEGER)]},
        e={"allOf": [INTEGER, {"minimum": 5}]},
    ),
    "arrays": record(
        a={"type": "array", "items": STRING, "minItems": 2, "maxItems": 3},
        b={"type": "array", "maxItems": 1},
        c={"type": "array", "prefixItems": [STRING, INTEGER], "items": False},
    ),
    "maps": record(m={"type": "object", "additionalProperties": INTEGER}, o={"type": "object"}),
    "recursive": {"$ref": "#/$defs/node", "$defs": {"node": _NODE}},
    "pointers": record(a={"enum": ["x", "y"]}, b={"$ref": "#/properties/a", "description": "b"}),
    "keys": record(**{"a b": STRING, "é:": INTEGER, "$ref": STRING}),
    "odd_keys": record(**{"<a>": STRING, "": INTEGER}),
    "either": {"anyOf": [record(a=STRING), record(b=INTEGER)]},
}


def built_trie(tokenizer, vocabulary):
    trie = Trie(tokenizer, vocabulary)
    trie.build()
    return trie
