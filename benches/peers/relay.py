"""A relay on loopback that counts the bytes which pass it, and can be as slow as a real link."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

CHUNK_BYTES = 64 << 10
# The most chunks of one connection that are on their way, as in TCP's window.
WINDOW = 64


@dataclass
class Direction:
    """One half of the link, which all connections share."""

    bytes_per_second: float
    delay: float
    passed: int = 0
    busy_until: float = 0.0

    def arrival(self, size: int) -> float:
        self.passed += size
        self.busy_until = max(self.busy_until, time.monotonic()) + size / self.bytes_per_second
        return self.busy_until + self.delay

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        async def send() -> None:
            with suppress(ConnectionError):
                while chunk := await source.read(CHUNK_BYTES):
                    await on_the_way.put((self.arrival(len(chunk)), chunk))
            await on_the_way.put(None)

        on_the_way: asyncio.Queue[tuple[float, bytes] | None] = asyncio.Queue(WINDOW)
        sender = asyncio.create_task(send())
        with suppress(ConnectionError):
            while sent := await on_the_way.get():
                await asyncio.sleep(sent[0] - time.monotonic())
                sink.write(sent[1])
                await sink.drain()
        sender.cancel()
        sink.close()


@contextmanager
def relay(server: str, megabits: float, round_trip: float) -> Iterator[tuple[str, list[Direction]]]:
    """Gives the URL that leads to `server`, and the two directions. Each has the whole rate."""

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(server).port)
        await asyncio.sleep(round_trip)
        await asyncio.gather(up.carry(reader, far_writer), down.carry(far_reader, writer))

    up, down = (Direction(megabits * 1e6 / 8, round_trip / 2) for _ in range(2))
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    listener = asyncio.run_coroutine_threadsafe(asyncio.start_server(connect, "127.0.0.1", 0), loop).result()
    yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", [up, down]
    loop.call_soon_threadsafe(listener.close)
