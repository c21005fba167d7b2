"""A RESP2 connection that never retries, so that a check knows what was acknowledged."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Any

HOST = "127.0.0.1"
# Seconds after which anything that is waited for counts as hung.
PATIENCE = 60

Command = Sequence[bytes | str | int | float]


class Fault(Exception):
    """The server broke a promise."""


class Interrupted(Exception):
    """The server was killed on purpose, or is loading. What was sent may or may not have run."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Fault(otherwise)


def encode(command: Command) -> bytes:
    words = (w if isinstance(w, bytes) else str(w).encode() for w in command)
    bulks = (b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
    return b"*%d\r\n%b" % (len(command), b"".join(bulks))


class Client:
    def __init__(
        self,
        name: str,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        was_killed: Callable[[], bool],
    ) -> None:
        self.name, self.was_killed = name, was_killed
        self.reader, self.writer = streams
        # Errors that hold one of these are replies like any other.
        self.tolerated: Sequence[str] = ()

    def close(self) -> None:
        self.writer.transport.abort()

    def send(self, commands: Iterable[Command]) -> None:
        self.writer.write(b"".join(map(encode, commands)))

    async def receive(self, count: int, into: list[Any] | None = None) -> list[Any]:
        """After an interruption, `into` holds the replies that had arrived."""
        replies = [] if into is None else into
        hung = Fault(f"the {self.name} gave no reply in {PATIENCE} s")
        loop = asyncio.get_running_loop()
        alarm = loop.call_later(PATIENCE, self.reader.set_exception, hung)
        try:
            for _ in range(count):
                replies.append(await self._read())
        except (OSError, asyncio.IncompleteReadError) as error:
            require(self.was_killed(), f"the {self.name} hung up: {error!r:.200}")
            raise Interrupted from None
        finally:
            alarm.cancel()
        return replies

    async def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        self.send(commands)
        return await self.receive(len(commands))

    async def call(self, *command: bytes | str | float) -> Any:
        return (await self.pipeline([command]))[0]

    async def transaction(self, commands: Sequence[Command]) -> Any:
        return (await self.pipeline([["MULTI"], *commands, ["EXEC"]]))[-1]

    async def info(self) -> dict[str, str]:
        lines = (await self.call("INFO")).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def _read(self) -> Any:
        line = await self.reader.readuntil(b"\r\n")
        kind, text = line[:1], line[1:-2]
        if kind == b":":
            return int(text)
        if kind == b"+":
            return text
        if kind == b"-":
            if text.startswith(b"LOADING"):
                raise Interrupted
            is_tolerated = any(part in text.decode() for part in self.tolerated)
            require(is_tolerated, f"the {self.name} answered {text!r}")
            return None
        require(kind in b"$*", f"the {self.name} sent {line!r:.200}")
        if text == b"-1":
            return None
        if kind == b"$":
            return (await self.reader.readexactly(int(text) + 2))[:-2]
        return [await self._read() for _ in range(int(text))]
