"""The page's chat: a Chat Completions request, whose stream also has progress and statistics."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

from ouzel.llm.request import Request
from ouzel.llm.results import Logprob, Progress
from ouzel.protocols import ChatBody, Reply
from ouzel.protocols.encoding import Json
from ouzel.protocols.reply import Block


class PageChatBody(ChatBody):
    def request(self, model: str) -> Request:
        request = super().request(model)
        # Saying that an answer has no reasoning keeps a template from looking for it in the text.
        messages = [
            {"reasoning_content": "", **turn} if turn["role"] == "assistant" else turn
            for turn in request.messages or ()
        ]
        return replace(request, messages=messages)

    def reply(self, request: Request) -> Reply:
        return _PageReply(request, is_streamed=True)


class _PageReply(Reply):
    shows_progress = True

    def keep_alive(self) -> Iterator[Json]:
        yield {}

    def progressing(self, progress: Progress) -> list[Json]:
        return [{"progress": asdict(progress)}]

    def closing(self) -> Iterator[Json]:
        yield self.whole()

    def whole(self) -> Json:
        ending = {"finish_reason": self._last.finish_reason, "notice": self._last.notice}
        return {**ending, "stats": asdict(self._stats)}

    def _begin(self, block: Block) -> Iterable[Json]:
        """A lone model answers to any name, so the page is told which one is writing."""
        about = {"model": self._request.model, "prompt_tokens": self.prompt_tokens}
        return () if block.index else [about]

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        return {block.kind: text}
