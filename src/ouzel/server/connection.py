"""A client's connection, with limits on how much unread output it buffers, and for how long."""

import asyncio
import socket

from uvicorn.protocols.http.h11_impl import H11Protocol

WRITE_SECONDS = 60.0  # a client that reads nothing for so long counts as gone
FAREWELL_SECONDS = 1  # likewise, once the server is shutting down
SOCKET_BYTES = 64 << 10  # the kernel's send buffer, which would otherwise grow to 4 MiB


class Connection(H11Protocol):
    """Each write waits until the one before it is in the socket."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)
        own = transport.get_extra_info("socket")
        own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES // 2)  # Linux doubles it

    def pause_writing(self) -> None:
        super().pause_writing()
        # Closing would wait for the client to read, and keep the buffers until then.
        self._deadline = self.loop.call_later(WRITE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._deadline:
            self._deadline.cancel()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(FAREWELL_SECONDS, self._drop_if_behind)

    def _drop_if_behind(self) -> None:
        if self.transport.get_write_buffer_size():
            self.transport.abort()
