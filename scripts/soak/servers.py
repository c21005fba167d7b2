"""A server process that can be killed and started again, on the same port and files."""

import asyncio
import contextlib
import pathlib
import random
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from client import HOST, PATIENCE, Client, Interrupted, require


def free_port() -> int:
    """One below the ephemeral range, so that no connection takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port


async def until(holds: Callable[[], Awaitable[object]], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        with contextlib.suppress(Interrupted):
            if await holds():
                return
        require(time.monotonic() < deadline, f"waited {PATIENCE} s for {what}")
        await asyncio.sleep(0.05)


class Server:
    def __init__(
        self, command: list[str], directory: pathlib.Path, settings: dict[str, object]
    ) -> None:
        directory.mkdir()
        self.name, self.directory, self.command = directory.name, directory, command
        self.port = free_port()
        self.settings = {"bind": HOST, "port": self.port, "dir": directory, **settings}
        self.process: subprocess.Popen[bytes] | None = None
        self.is_up = asyncio.Event()

    async def start(self) -> None:
        words = [f"--{name} {value}".split() for name, value in self.settings.items()]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(  # noqa: ASYNC220
                [*self.command, "--save", "", *(w for pair in words for w in pair)],
                stdout=log,
                stderr=log,
            )

        async def has_loaded() -> bool:
            self.require_alive()
            try:
                client = await self._dial()
            except ConnectionError:
                return False
            with contextlib.closing(client):
                return (await client.info())["loading"] == "0"

        await until(has_loaded, f"the {self.name} to start")
        self.is_up.set()

    def kill(self) -> None:
        self.is_up.clear()
        process, self.process = self.process, None
        if process:
            process.kill()
            process.wait()

    def require_alive(self) -> None:
        status = self.process and self.process.poll()
        require(status is None, f"the {self.name} exited with status {status}")

    async def connect(self) -> Client:
        await self.is_up.wait()
        process = self.process
        try:
            return await self._dial()
        except ConnectionError as error:
            was_killed = process is None or self.process is not process
            require(was_killed, f"the {self.name} refused a connection: {error}")
            raise Interrupted from None

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator[Client]:
        with contextlib.closing(await self.connect()) as client:
            yield client

    async def call(self, *command: str | int) -> object:
        async with self.connection() as client:
            return await client.call(*command)

    async def info(self) -> dict[str, str]:
        async with self.connection() as client:
            return await client.info()

    async def configure(self, name: str, value: str | int) -> None:
        """Changes a setting, for later starts too."""
        self.settings[name] = value
        await self.call("CONFIG", "SET", name, value)

    async def _dial(self) -> Client:
        process = self.process
        streams = await asyncio.open_connection(HOST, self.port, limit=1 << 20)
        return Client(self.name, streams, lambda: self.process is not process)
