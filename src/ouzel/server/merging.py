"""The events of all of a request's answers, in the order in which they come."""

import asyncio
from collections.abc import Sequence

from ouzel.llm.results import Piece
from ouzel.server.streams import AsyncStream, Event


class MergedStreams:
    def __init__(self, streams: Sequence[AsyncStream]) -> None:
        self.streams = streams
        # It is short, so that a slow client still pauses the answers.
        self._events: asyncio.Queue[tuple[int, Event | Exception]] = asyncio.Queue(len(streams))
        self._readers: list[asyncio.Task[None]] = []

    async def next_event(self) -> tuple[int, Event]:
        """An event, with the index of its stream. Cancelling loses none."""
        if len(self.streams) == 1:
            return 0, await self.streams[0].next_event()
        if not self._readers:
            self._readers = [asyncio.create_task(self._read(at)) for at in range(len(self.streams))]
        index, event = await self._events.get()
        if isinstance(event, Exception):
            raise event
        return index, event

    def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        self._readers = []
        for stream in self.streams:
            stream.close()

    async def _read(self, index: int) -> None:
        while True:
            try:
                event = await self.streams[index].next_event()
            except Exception as error:
                await self._events.put((index, error))
                return
            await self._events.put((index, event))
            if isinstance(event, Piece) and event.finish_reason:
                return
