"""The page's chat: a request of Chat Completions, and a stream that tells of progress and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from ouzel.llm.request import Request
from ouzel.llm.results import Logprob, Progress
from ouzel.protocols import ChatBody, Reply
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError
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
    id_prefix = ""
    shows_progress = True

    def opening(self) -> Iterator[Json]:
        return self.keep_alive()

    def keep_alive(self) -> Iterator[Json]:
        yield {}

    def progressing(self, progress: Progress) -> list[Json]:
        return [{"progress": asdict(progress)}]

    def closing(self) -> Iterator[Json]:
        yield self.whole()

    def failing(self, error: HttpError) -> Iterator[Json]:
        yield error.for_openai()

    def whole(self) -> Json:
        last = self._last
        assert last.stats is not None
        ending = {"finish_reason": last.finish_reason, "notice": last.notice}
        return {**ending, "stats": asdict(last.stats)}

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        return {block.kind: text}
