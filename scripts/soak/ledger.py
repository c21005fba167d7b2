"""Writers that know what their keys must hold, so that a lost or repeated write shows."""

import random
from typing import Any

from client import Client, Command, require
from workload import Workload

COLUMNS = 8
KIB, MIB = 1 << 10, 1 << 20


class Ledger(Workload):
    """Increments its keys in turn, in deep pipelines.

    If pipelines take effect in order, the keys always form one step: 5 5 5 4 4 4 4 4. Their sum
    is the number of writes applied.
    """

    def __init__(self, rng: random.Random, name: str) -> None:
        super().__init__(rng)
        self.keys = [f"ledger:{name}:{column}" for column in range(COLUMNS)]
        # A write is certain once it has been acknowledged, or any client has read it.
        self.certain = self.sent = 0

    async def audit(self, client: Client, at_least: int) -> int:
        counts = [int(count or 0) for count in await client.call("MGET", *self.keys)]
        where, applied = f"{self.keys[0]} on the {client.name}", sum(counts)
        step = [(applied + COLUMNS - 1 - at) // COLUMNS for at in range(COLUMNS)]
        require(counts == step, f"{where}: writes out of order, {counts}")
        require(applied >= at_least, f"{where}: {at_least - applied} writes lost")
        require(applied <= self.sent, f"{where}: {applied - self.sent} writes too many")
        return applied

    async def round(self, *clients: Client) -> None:
        first = self.certain = await self.audit(clients[0], self.certain)
        self.sent = first + self.rng.choice([1, 1, 3, 16, 16, 100, 600, 3000])
        writes = range(first, self.sent)
        clients[0].send(self._increment(self.keys[n % COLUMNS]) for n in writes)
        replies: list[Any] = []
        try:
            await clients[0].receive(len(writes), replies)
        finally:
            self.certain = max(self.certain, first + len(replies))
        expected = [n // COLUMNS + 1 for n in writes]
        require(replies == expected, f"{self.keys[0]}: wrong replies after {first}")

    def _increment(self, key: str) -> Command:
        if self.rng.random() < 0.01:
            return ["EVAL", "return redis.call('INCR', KEYS[1])", 1, key]
        return ["INCR", key]


class Blob(Workload):
    """Rewrites, extends and patches one large string, and reads it back."""

    def __init__(self, rng: random.Random, name: str) -> None:
        super().__init__(rng)
        self.key = f"blob:{name}"
        # Two while a write is unacknowledged.
        self.possible = [b""]

    async def round(self, *clients: Client) -> None:
        old = await clients[0].call("GET", self.key) or b""
        require(old in self.possible, f"{self.key} holds {len(old)} wrong bytes")
        command, new = self._change(old)
        self.possible = [old, new]
        _, length = await clients[0].pipeline([command, ["STRLEN", self.key]])
        require(length == len(new), f"{self.key} has {length} bytes, not {len(new)}")
        self.possible = [new]

    def _change(self, old: bytes) -> tuple[Command, bytes]:
        rng = self.rng
        most = rng.choices([17 * KIB, 200 * KIB, 6 * MIB], [20, 20, 1])[0]
        size = rng.randrange(15 * KIB, most)
        # Some of them compress.
        period = rng.choice([100, 70 * KIB])
        piece = (rng.randbytes(period) * (size // period + 1))[:size]
        way = rng.randrange(3) if len(old) < MIB else 0
        if way == 0:
            return ["SET", self.key, piece], piece
        if way == 1:
            return ["APPEND", self.key, piece], old + piece
        at = rng.randint(0, len(old))
        return ["SETRANGE", self.key, at, piece], old[:at] + piece + old[at + size :]
