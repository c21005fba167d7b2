"""Runs workloads round after round, through kills, within a share of the time."""

import asyncio
import collections
import contextlib
import random
import time
from collections.abc import AsyncIterator, Awaitable

from client import Client, Interrupted
from servers import Server

# The throttle opens for a share of every period of this many seconds.
THROTTLE_PERIOD = 0.5
# Every lifetime is at most this many milliseconds, or else longer than any run. So once writes
# stop, the data soon stands still.
SHORT_LIFE = 200
LONG_LIFE = 10**10


class Workload:
    """One round at a time. A round may be cut short anywhere by `Interrupted`."""

    connections = 1

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    async def round(self, *clients: Client) -> None:
        raise NotImplementedError


async def together(*parts: Awaitable[None]) -> None:
    """Lets every part end before an interruption is passed on. A fault does not wait."""

    async def was_interrupted(part: Awaitable[None]) -> bool:
        with contextlib.suppress(Interrupted):
            await part
            return False
        return True

    if any(await asyncio.gather(*map(was_interrupted, parts))):
        raise Interrupted


class Runner:
    def __init__(self, share: float) -> None:
        self.share = share
        self.rounds: collections.Counter[str] = collections.Counter()
        self.active = 0
        self.is_quiet = False

    async def keep_running(self, workload: Workload, server: Server) -> None:
        name = type(workload).__name__.lower()
        self.rounds[name] += 0
        while True:
            with contextlib.suppress(Interrupted), contextlib.ExitStack() as stack:
                clients = [
                    stack.enter_context(contextlib.closing(await server.connect()))
                    for _ in range(workload.connections)
                ]
                # Connections come and go too.
                for _ in range(200):
                    async with self._turn():
                        await workload.round(*clients)
                    self.rounds[name] += 1
            await asyncio.sleep(0.01)

    @contextlib.asynccontextmanager
    async def quiet(self) -> AsyncIterator[None]:
        """No round runs inside this, and nothing is left to expire."""
        self.is_quiet = True
        while self.active:
            await asyncio.sleep(0.01)
        await asyncio.sleep(2 * SHORT_LIFE / 1000)
        yield
        self.is_quiet = False

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        while self.is_quiet or time.monotonic() / THROTTLE_PERIOD % 1 > self.share:
            await asyncio.sleep(THROTTLE_PERIOD - time.monotonic() % THROTTLE_PERIOD)
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1
