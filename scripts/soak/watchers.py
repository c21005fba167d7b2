"""Checks that run beside the load, on the primary and on the replica."""

import asyncio
import random

import bank
from client import Client, require
from ledger import MIB, Ledger
from servers import Server
from workload import Workload

MAXMEMORY = 64 * MIB
# What the program, its threads' stacks, and pages on their way back to the kernel may add.
RESIDENT_SLACK = 128 * MIB


class Auditor(Workload):
    """The primary shows whole writes, and every write that is certain."""

    def __init__(self, rng: random.Random, ledgers: list[Ledger]) -> None:
        super().__init__(rng)
        self.ledgers = ledgers

    async def round(self, *clients: Client) -> None:
        await bank.audit(clients[0])
        if self.rng.random() < 0.02:
            await bank.audit_catalog(clients[0])
        for ledger in self.ledgers:
            applied = await ledger.audit(clients[0], ledger.certain)
            ledger.certain = max(ledger.certain, applied)


class Follower(Auditor):
    """The replica shows only states that the primary had, and all that `WAIT` has confirmed."""

    def __init__(
        self, rng: random.Random, ledgers: list[Ledger], primary: Server
    ) -> None:
        super().__init__(rng, ledgers)
        self.primary = primary

    async def round(self, *clients: Client) -> None:
        await bank.audit(clients[0])
        if self.rng.random() < 0.05:
            await bank.audit_catalog(clients[0])
        certain = [ledger.certain for ledger in self.ledgers]
        async with self.primary.connection() as client:
            _, copies = await client.pipeline([["INCR", "waits"], ["WAIT", 1, 20]])
        for ledger, at_least in zip(self.ledgers, certain):
            await ledger.audit(clients[0], at_least if copies else 0)


class Memory(Workload):
    """Memory stays within `copies` times the limit."""

    def __init__(self, rng: random.Random, copies: int) -> None:
        super().__init__(rng)
        self.limit = copies * MAXMEMORY
        self.most_used = self.most_resident = 0
        self.has_evicted = False

    async def round(self, *clients: Client) -> None:
        info, where = await clients[0].info(), f"on the {clients[0].name}"
        # Buffers for replicas and snapshots have limits of their own.
        apart = int(info["mem_not_counted_for_evict"])
        used, resident = int(info["used_memory"]) - apart, int(info["used_memory_rss"])
        self.most_used = max(self.most_used, used)
        self.most_resident = max(self.most_resident, resident)
        self.has_evicted |= info["evicted_keys"] != "0"
        # Large values in flight count, and eviction makes room only once they have arrived.
        require(used < 1.5 * self.limit, f"{used // MIB} MiB are in use {where}")
        most = 1.5 * self.limit + apart + RESIDENT_SLACK
        require(resident < most, f"{resident // MIB} MiB are resident {where}")
        await asyncio.sleep(0.1)
