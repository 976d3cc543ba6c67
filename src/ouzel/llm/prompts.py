"""From a `Request` to token ids that fit the context, with a grammar and sampling parameters."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ouzel.chat import sandbox
from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.grammar.compiler import Grammar
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.messages import Message, checked_messages, walk_texts
from ouzel.chat.reasoning import skip_reasoning
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import ToolConfig, make_tool_config
from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampling_params import SamplingParams
from ouzel.engine.sequence import TokenPrompt
from ouzel.errors import BudgetError, ContextError, RequestError, quote
from ouzel.llm.defaults import SamplingDefaults
from ouzel.llm.images import Gallery, Vision
from ouzel.llm.infill import infill_prompt, infill_stop_ids
from ouzel.llm.logprobs import Echo
from ouzel.llm.request import Request
from ouzel.llm.thinking import is_reasoning_forced_off, refuse_unstoppable
from ouzel.memory import Plan
from ouzel.options import require_integer, spell
from ouzel.sizes import format_size, in_mib
from ouzel.tokenizer.tokenizer import Lend

if TYPE_CHECKING:
    from ouzel.llm.classifying import Choices

_QUICK_CHARACTERS = 256 << 10  # so many are tokenized in about a second
_GRAMMAR_BYTES_PER_VALUE = 2000  # of schemas, while their grammar is written and checked
_MOST_GRAMMAR_BYTES = 16 << 20
_SLICE_CHARACTERS = 4096
_SEAM_TOKENS = 16  # the most that cutting a text in two can add to its count
_ANSWER_TOKENS = 512  # room for an answer, in a context that an error suggests
# How far before a raw prompt's end its checkpoint is. If a template wrote the prompt, the next one
# differs from it at the tokens that open the answer.
_CHECKPOINT_TOKENS = 16

_Encoded = tuple[list[int], tuple[int, ...], bool]  # `tokens`, `checkpoints` and `is_continued`


@dataclass(frozen=True, kw_only=True)
class PreparedRequest(TokenPrompt):
    """A prompt for the engine, with all that its sampler and its output need."""

    params: SamplingParams
    rules: GenerationRules
    grammar: Grammar | None  # for guided decoding. Its memory shortens the context
    tool_config: ToolConfig
    is_continued: bool  # it ends after some text of the assistant's turn
    context_notice: str  # for an answer that the context cuts: the cause and the remedy
    choices: "Choices | None"
    probed: tuple[int, ...] = ()  # tokens whose log-probability of coming next is wanted
    stop_ids: frozenset[int] = frozenset()  # besides the model's
    echo: Echo | None = None  # without its log-probabilities

    @property
    def chat_tokens(self) -> list[int] | None:
        """The tokens, if a template wrote them. Only then is reasoning set apart in the answer."""
        return self.tokens if self.is_chat else None


@dataclass
class InputProcessor:
    plan: Plan
    longest_context: int  # that the model allows
    tokenizer: ChatTokenizer
    template: ChatTemplate
    defaults: SamplingDefaults
    trie: Trie
    lend: Lend
    vision: Vision | None = None  # if the model's family reads images

    def __post_init__(self) -> None:
        image_text = self.vision.template_text if self.vision else ""
        self._writer = ChatWriter(self.template, self.tokenizer, self.lend, image_text)
        self._has_warned = False

    def prepare(self, request: Request) -> PreparedRequest:
        options = request.checked_options()  # first, as a bad one need not wait for a long prompt
        options |= {"max_tokens": 0} if request.only_prefills else {}
        for token in options.get("logit_bias", ()):
            require_integer("a token id of logit_bias", token, 0, self.plan.needs.vocabulary - 1)
        tool_config = make_tool_config(
            request.tools, request.tool_choice, request.parallel_tool_calls
        )
        tool_config = replace(tool_config, has_schema=request.schema is not None)
        is_chat = request.messages is not None
        request, gallery = self._with_image_marks(request)
        with sandbox.clock_at(request.now):
            encode = partial(self._encode_chat, gallery) if is_chat else self._encode_raw
            tokens, checkpoints, is_continued = encode(request, tool_config)
            chat_tokens = tokens if is_chat else None
            grammar = self._grammar(chat_tokens, tool_config, request)
        context = self._context_beside(grammar, len(tokens)) if grammar else self.plan.context
        grammar_bytes = grammar.nbytes + self.trie.peak_bytes if grammar else 0
        placed = gallery.place(tokens, grammar_bytes) if gallery else ((), 0, 0)
        images, image_bytes, image_gpu_bytes = placed
        return PreparedRequest(
            tokens=tokens,
            images=images,
            image_bytes=image_bytes,
            image_gpu_bytes=image_gpu_bytes,
            context=context,
            checkpoints=checkpoints,
            cache_scope=request.cache_scope,
            is_chat=is_chat,
            is_one_off=request.is_one_off,
            is_scored=request.echoes and "logprobs" in options,
            progress=request.progress,
            params=self.defaults.fill(options, chat_tokens),
            rules=self.defaults.rules,
            grammar=grammar,
            tool_config=tool_config,
            is_continued=is_continued,
            context_notice=self._context_notice(context),
            choices=request.choices,
            stop_ids=frozenset() if request.suffix is None else infill_stop_ids(self.tokenizer),
            echo=self._echo(request.prompt, tokens) if request.echoes else None,
        )

    def _with_image_marks(self, request: Request) -> tuple[Request, Gallery | None]:
        """The request, with a mark or a note in the text for each image, if any is to be read."""
        if request.messages is None or not self.vision:
            return request, None
        messages = checked_messages(request.messages, keeps_images=True)
        if gallery := self.vision.gallery(messages, request.cache_scope, request.opens_paths):
            return replace(request, messages=gallery.with_marks(messages, self._too_long)), gallery
        return request, None

    def _echo(self, prompt: str | Iterable[int], tokens: list[int]) -> Echo:
        first_bytes = self.tokenizer.token_bytes(tokens[0])
        if isinstance(prompt, str):
            return Echo(prompt, first_bytes, [], self.tokenizer.adds_start(prompt))
        return Echo(self.tokenizer.decode(tokens), first_bytes, [])

    def _encode_raw(self, request: Request, tool_config: ToolConfig) -> _Encoded:
        if request.think is not None or tool_config.offered or request.template_variables:
            if request.template_variables:
                what = f"{min(request.template_variables)} needs"
            else:
                what = "tools need" if request.think is None else "think needs"
            raise RequestError(f"{what} the chat template; give messages, not a raw prompt")
        text = request.prompt
        if request.suffix is not None:
            with self.lend(self.template.peak_bytes([text, request.suffix])):
                text = infill_prompt(self.tokenizer, text, request.suffix)
        if isinstance(text, str):
            with self._refusing_huge([text]):
                tokens = self._checked_ids(self.tokenizer.encode(text, self.lend))
        else:
            tokens = self.from_ids(text)
        checkpoint = len(tokens) - _CHECKPOINT_TOKENS
        return tokens, (checkpoint,) if checkpoint > 0 else (), False

    def _encode_chat(
        self, gallery: Gallery | None, request: Request, tool_config: ToolConfig
    ) -> _Encoded:
        if (think := request.think) not in (True, False, None):
            raise RequestError(f"think must be True, False or None, not {quote(think)}")
        if request.choices:
            if think:
                raise RequestError("choices are picked without reasoning; turn thinking off")
            think = False if self.template.has_thinking_switch else None
        messages = checked_messages(request.messages)
        variables = request.template_variables
        variables |= self.template.thinking_variables(think, request.effort)
        is_explicit = "continue_final_message" in variables
        if not is_explicit and _needs_new_turn(messages, request, tool_config):
            variables.setdefault("add_generation_prompt", True)
        shown = [messages, variables, *(tool.given for tool in tool_config.listed)]
        with self._refusing_huge([text for text, _ in walk_texts(shown, depth=-1) if text]):
            ids, boundaries, is_continued = self._writer.encode(
                messages, tool_config, gallery, **variables
            )
        if is_continued and (request.schema is not None or tool_config.is_required):
            raise RequestError(
                "a schema or a required call cannot continue the assistant's text; "
                "end with the user's message, or set add_generation_prompt"
            )
        if is_reasoning_forced_off(request, tool_config, self.template):
            ids, think = ids + skip_reasoning(self.tokenizer, ids), None  # followed, so no notice
        tokens = self._checked_ids(ids)
        if think is not None and not self.template.has_thinking_switch:
            refuse_unstoppable(request, self.template, self.tokenizer.format)
            if not self._has_warned:
                self._has_warned = True
                logging.getLogger("ouzel").warning(
                    "this model has no switch for thinking, so it answers as it always does"
                )
        return tokens, boundaries, is_continued

    def from_ids(self, ids: Iterable[int]) -> list[int]:
        if not isinstance(ids, Iterable) or isinstance(ids, str | bytes | Mapping):
            raise RequestError(f"a prompt must be text or token ids, not {type(ids).__name__}")
        return self._checked_ids(list(ids))

    def _grammar(
        self, chat_tokens: list[int] | None, tools: ToolConfig, request: Request
    ) -> Grammar | None:
        """The grammar for guided decoding, if the schema or the tools need one."""
        schema = request.schema
        may_reason = not is_reasoning_forced_off(request, tools, self.template)
        enforced = [t.parameters for t in tools.allowed if t.is_strict or tools.is_required]
        nbytes = _GRAMMAR_BYTES_PER_VALUE * sum(1 for _ in walk_texts([schema, enforced]))
        with self.lend(min(nbytes, _MOST_GRAMMAR_BYTES)):
            return write_grammar(self.tokenizer, chat_tokens, tools, schema, may_reason)

    def _context_beside(self, grammar: Grammar, count: int) -> int:
        """The context that is left beside a grammar. It must hold a prompt of `count` tokens."""
        plan, nbytes = self.plan, grammar.nbytes + self.trie.peak_bytes
        context = plan.context_beside(nbytes)
        if count > context:
            budget = plan.needs.smallest_budget(count + _ANSWER_TOKENS, nbytes)
            message = (
                f"guided decoding takes {format_size(nbytes)}, which leaves a context of "
                f"{context} tokens for a prompt of {count}; use {spell('memory', in_mib(budget))}"
            )
            if context < _ANSWER_TOKENS:  # no shortening would help
                raise BudgetError(message, budget)
            raise ContextError(message, count, context)
        return context

    def _checked_ids(self, ids: list[int]) -> list[int]:
        """The ids as plain integers, once they are known to be valid and to fit the context."""
        if not ids:
            raise RequestError("the prompt is empty; give at least one token")
        if len(ids) > self.plan.context:
            raise self._too_long(str(len(ids)), len(ids))
        for token in ids:
            if type(token) is not int or not 0 <= token < self.plan.needs.vocabulary:
                require_integer("a token id", token, 0, self.plan.needs.vocabulary - 1)
        return list(map(int, ids))

    @contextmanager
    def _refusing_huge(self, texts: list[str]) -> Iterator[None]:
        """Around tokenizing. Refuses by an estimate a text that is too slow or large to count."""
        if sum(map(len, texts)) > max(4 * self.plan.context, _QUICK_CHARACTERS):
            self._refuse_by_estimate(texts)
        try:
            yield
        except BudgetError:
            self._refuse_by_estimate(texts)
            raise

    def _refuse_by_estimate(self, texts: list[str]) -> None:
        estimate = seams = characters = 0
        for text in texts:
            for start in range(0, len(text), _SLICE_CHARACTERS):
                part = text[start : start + _SLICE_CHARACTERS]
                estimate += len(self.tokenizer.encode(part, self.lend))
                seams += 1
                characters += len(part)
                if estimate - seams * _SEAM_TOKENS > self.longest_context:
                    in_all = estimate * sum(map(len, texts)) // characters
                    raise self._too_long(f"over {self.longest_context}", in_all)
        if estimate - seams * _SEAM_TOKENS > self.plan.context:
            raise self._too_long(f"about {estimate}", estimate)

    def _context_notice(self, context: int) -> str:
        plan, remedy = self.plan, "shorten the prompt"
        if context < plan.context:  # a grammar has taken the rest
            remedy += f", or raise {spell('memory')}"
        elif plan.context < self.longest_context:
            larger = min(2 * plan.context, self.longest_context)
            remedy += f", or use {spell('context', larger)}{plan.larger_budgets(larger)}"
        return f"the answer was cut, as the context of {context} tokens is full; {remedy}"

    def _too_long(self, count: str, tokens: int) -> ContextError:
        """`count` is how the message gives the length, which may be an estimate."""
        plan, remedy = self.plan, "shorten it"
        if tokens <= self.longest_context:
            context = min(tokens + max(_ANSWER_TOKENS, tokens // 50), self.longest_context)
            remedy += f", or use {spell('context', context)}{plan.larger_budgets(context)}"
        message = f"the prompt has {count} tokens, and the context holds {plan.context}; {remedy}"
        return ContextError(message, tokens, plan.context)


def _needs_new_turn(messages: list[Message], request: Request, tool_config: ToolConfig) -> bool:
    """Whether a call or an object is required after assistant's text that cannot be its start.

    Agent frameworks ask for that to put a finished answer into a structure.
    """
    text = messages[-1]["content"].lstrip() if messages[-1]["role"] == "assistant" else ""
    needs_object = isinstance(request.schema, Mapping) and request.schema.get("type") == "object"
    return bool(text) and not text.startswith("{") and (tool_config.is_required or needs_object)
