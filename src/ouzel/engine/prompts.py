"""From a caller's text, messages or ids to tokens that fit the model and its context."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ouzel.chat import sandbox
from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.grammar.compiler import Grammar
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.messages import Message, checked_messages, walk_texts
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import Toolbox, make_toolbox
from ouzel.engine.options import require_integer, require_think
from ouzel.engine.request import Request
from ouzel.errors import BudgetError, ContextError, RequestError
from ouzel.memory import Plan
from ouzel.sizes import format_size
from ouzel.tokenizer import Tokenizer

_QUICK_CHARACTERS = 256 << 10  # are tokenized in about a second
_GRAMMAR_BYTES_PER_VALUE = 2000  # of schemas, while their grammar is written and checked
_MOST_GRAMMAR_BYTES = 16 << 20
_SLICE_CHARACTERS = 4096
_SEAM_TOKENS = 16  # that cutting a text in two can add
_ANSWER_TOKENS = 512  # of room in a context that we suggest
# How far before a raw prompt's end its bookmark is. If a template wrote it, the next one parts from
# it at the tokens that open the answer.
_BOOKMARK_TOKENS = 16

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    bookmarks: tuple[int, ...]  # the positions at which a later prompt is likely to part from it
    context: int  # for it and its answer; less than the plan's, beside a grammar
    context_notice: str = ""  # for an answer that the context cuts: the cause and the remedy
    cache_scope: str = ""  # only prompts with the same one share the prompt cache
    grammar: Grammar | None = None
    toolbox: Toolbox = field(default_factory=Toolbox)
    is_chat: bool = False
    is_continued: bool = False  # it ends after some text of the assistant's turn
    has_schema: bool = False
    is_aside: bool = False  # unlikely to have a next turn
    is_batched: bool = False  # nobody waits for its next token, and only its start is used again
    # Room for so much of an answer is set aside. Agents ask for 32,000 and use far less.
    answer_tokens: int = 1024
    probed: tuple[int, ...] = ()  # tokens whose chance of coming next is wanted

    @property
    def chat_tokens(self) -> list[int] | None:
        """Only the answer to a chat has its reasoning set apart."""
        return self.tokens if self.is_chat else None


class Prompts:
    def __init__(
        self, plan: Plan, tokenizer: Tokenizer, template: ChatTemplate, longest_context: int
    ) -> None:
        self._plan = plan
        self._tokenizer = tokenizer
        self._template = template
        self._writer = ChatWriter(template, tokenizer)
        self._longest_context = longest_context
        self._has_warned = False

    def prepare(self, request: Request) -> Prompt:
        toolbox = make_toolbox(request.tools, request.tool_choice, request.parallel_tool_calls)
        if request.messages is not None:
            with sandbox.clock_at(request.now):
                prompt = self._chat(request, toolbox)
        elif request.think is not None or toolbox.tools or request.template_variables:
            if request.template_variables:
                what = f"{min(request.template_variables)} needs"
            else:
                what = "tools need" if request.think is None else "think needs"
            raise RequestError(f"{what} the chat template; give messages, not a raw prompt")
        else:
            prompt = self.raw(request.prompt, request.schema)
        notice = self._context_notice(prompt)
        return replace(prompt, context_notice=notice, cache_scope=request.cache_scope)

    def without_thinking(self, think: bool | None) -> bool | None:
        """The value of `think` for a request that picks among choices."""
        if think:
            raise RequestError("choices are picked without reasoning; turn thinking off")
        return False if self._template.has_thinking_switch else None

    def raw(self, prompt: str | Iterable[int], schema: Schema | None = None) -> Prompt:
        if isinstance(prompt, str):
            with self._refusing_huge([prompt]):
                tokens = self._fitting(self._tokenizer.encode(prompt))
        else:
            tokens = self.from_ids(prompt)
        bookmarks = (len(tokens) - _BOOKMARK_TOKENS,) if len(tokens) > _BOOKMARK_TOKENS else ()
        return self._enforcing(Prompt(tokens, bookmarks, self._plan.context), schema)

    def _chat(self, request: Request, toolbox: Toolbox) -> Prompt:
        require_think(think := request.think)
        messages = checked_messages(request.messages)
        variables = request.template_variables
        variables |= self._template.thinking_variables(think, request.effort)
        if "continue_final_message" not in variables and _needs_new_turn(
            messages, request, toolbox
        ):
            variables.setdefault("add_generation_prompt", True)
        shown = [messages, variables, *(tool.given for tool in toolbox.tools)]
        with self._refusing_huge([text for text, _ in walk_texts(shown, depth=-1) if text]):
            ids, boundaries, is_continued = self._writer.encode(messages, toolbox, **variables)
        if is_continued and (request.schema is not None or toolbox.is_required):
            raise RequestError(
                "a schema or a required call cannot continue the assistant's text; "
                "end with the user's message, or set add_generation_prompt"
            )
        tokens = self._fitting(ids)
        if think is not None and not self._template.has_thinking_switch and not self._has_warned:
            self._has_warned = True
            logging.getLogger("ouzel").warning(
                "this model has no switch for thinking, so it answers as it always does"
            )
        prompt = Prompt(tokens, boundaries, self._plan.context, toolbox=toolbox, is_chat=True)
        return self._enforcing(replace(prompt, is_continued=is_continued), request.schema)

    def from_ids(self, ids: Iterable[int]) -> list[int]:
        if not isinstance(ids, Iterable) or isinstance(ids, str | bytes | Mapping):
            raise RequestError(f"a prompt must be text or token ids, not {type(ids).__name__}")
        return self._fitting(list(ids))

    def _enforcing(self, prompt: Prompt, schema: Schema | None) -> Prompt:
        """With its grammar, if it needs one, which takes its room from the context."""
        toolbox, plan = prompt.toolbox, self._plan
        enforced = [t.parameters for t in toolbox.allowed if t.is_strict or toolbox.is_required]
        nbytes = _GRAMMAR_BYTES_PER_VALUE * sum(1 for _ in walk_texts([schema, enforced]))
        with self._tokenizer.make_room(min(nbytes, _MOST_GRAMMAR_BYTES)):
            grammar = write_grammar(self._tokenizer, prompt.chat_tokens, toolbox, schema)
        if grammar is None:
            return prompt

        nbytes, count = grammar.nbytes + Trie.peak_bytes(self._tokenizer), len(prompt.tokens)
        context = plan.context_beside(nbytes)
        if count > context:
            budget = plan.needs.smallest_budget(count + _ANSWER_TOKENS, nbytes)
            message = (
                f"enforcing the output takes {format_size(nbytes)}, which leaves a context of "
                f"{context} tokens for a prompt of {count}; use --memory {budget >> 20}MiB"
            )
            if context < _ANSWER_TOKENS:  # no shortening would help
                raise BudgetError(message, budget)
            raise ContextError(message, count, context)
        return replace(prompt, context=context, grammar=grammar, has_schema=schema is not None)

    def _fitting(self, ids: list[int]) -> list[int]:
        if not ids:
            raise RequestError("the prompt is empty; give at least one token")
        if len(ids) > self._plan.context:
            raise self._too_long(str(len(ids)), len(ids))
        for token in ids:
            if type(token) is not int or not 0 <= token < self._plan.needs.vocabulary:
                require_integer("a token id", token, 0, self._plan.needs.vocabulary - 1)
        return list(map(int, ids))

    @contextmanager
    def _refusing_huge(self, texts: list[str]) -> Iterator[None]:
        """Where an exact count would take too long or too much memory, an estimate comes first."""
        if sum(map(len, texts)) > max(4 * self._plan.context, _QUICK_CHARACTERS):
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
                estimate += len(self._tokenizer.encode(text[start : start + _SLICE_CHARACTERS]))
                seams += 1
                characters += min(_SLICE_CHARACTERS, len(text) - start)
                if estimate - seams * _SEAM_TOKENS > self._longest_context:
                    in_all = estimate * sum(map(len, texts)) // characters
                    raise self._too_long(f"over {self._longest_context}", in_all)
        if estimate - seams * _SEAM_TOKENS > self._plan.context:
            raise self._too_long(f"about {estimate}", estimate)

    def _context_notice(self, prompt: Prompt) -> str:
        plan, remedy = self._plan, "shorten the prompt"
        if prompt.context < plan.context:  # a grammar has taken the rest
            remedy += ", or raise --memory"
        elif plan.context < self._longest_context:
            context = min(2 * plan.context, self._longest_context)
            remedy += f", or use --context {context}{plan.larger_budgets(context)}"
        return f"the answer was cut, as the context of {prompt.context} tokens is full; {remedy}"

    def _too_long(self, count: str, tokens: int) -> ContextError:
        """`count` is how the message gives the length, which may be an estimate."""
        plan, remedy = self._plan, "shorten it"
        if tokens <= self._longest_context:
            context = min(tokens + max(_ANSWER_TOKENS, tokens // 50), self._longest_context)
            remedy += f", or use --context {context}{plan.larger_budgets(context)}"
        message = f"the prompt has {count} tokens, and the context holds {plan.context}; {remedy}"
        return ContextError(message, tokens, plan.context)


def _needs_new_turn(messages: list[Message], request: Request, toolbox: Toolbox) -> bool:
    """Whether a call or an object is required after assistant's text that cannot be its start.

    Agent frameworks ask for that to put a finished answer into a structure.
    """
    text = messages[-1]["content"].lstrip() if messages[-1]["role"] == "assistant" else ""
    needs_object = isinstance(request.schema, Mapping) and request.schema.get("type") == "object"
    return bool(text) and not text.startswith("{") and (toolbox.is_required or needs_object)
