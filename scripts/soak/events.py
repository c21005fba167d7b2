"""What happens to the servers while the load runs: one event at a time."""

import asyncio
import dataclasses
import random
from collections.abc import Awaitable, Callable, Iterator

import bank
from client import require
from contents import read_contents, require_equal
from ledger import MIB, Ledger
from servers import Server, until
from watchers import MAXMEMORY
from workload import Runner

# What a server with no keys and no clients may use, with its replication backlog.
EMPTY_MEMORY = 32 * MIB


@dataclasses.dataclass
class Events:
    rng: random.Random
    runner: Runner
    ledgers: list[Ledger]
    primary: Server
    replica: Server
    # Runs only to load a snapshot.
    copy: Server

    def shuffled(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """Every event comes up once before any comes again."""
        events = [self.snapshot, self.rewrite, self.kill_primary, self.kill_replica]
        events += [self.snapshot, self.cut_link, self.reconfigure, self.compare]
        while True:
            yield from self.rng.sample(events, len(events))

    async def snapshot(self) -> None:
        """A snapshot taken under load holds one instant, no earlier than its command."""
        certain = [ledger.certain for ledger in self.ledgers]
        await self.primary.call("BGSAVE", "SCHEDULE")
        dump = self.primary.directory / "dump.rdb"
        await until(lambda: asyncio.to_thread(dump.exists), "the snapshot")
        dump.replace(self.copy.directory / dump.name)
        await self.copy.start()
        async with self.copy.connection() as client:
            await bank.audit(client)
            await bank.audit_catalog(client)
            for ledger, at_least in zip(self.ledgers, certain):
                await ledger.audit(client, at_least)
        self.copy.kill()

    async def rewrite(self) -> None:
        async with self.primary.connection() as client:
            client.tolerated = ["already in progress"]
            await client.call("BGREWRITEAOF")

    async def kill_primary(self) -> None:
        if self.rng.random() < 0.5:
            await self.rewrite()
            await asyncio.sleep(self.rng.uniform(0, 0.2))
        await self._restart(self.primary)

    async def kill_replica(self) -> None:
        await self._restart(self.replica)

    async def cut_link(self) -> None:
        await self.primary.call("CLIENT", "KILL", "TYPE", "replica")

    async def reconfigure(self) -> None:
        policy = self.rng.choice(["lru", "lfu", "lrm", "ttl", "random"])
        await self.primary.configure("maxmemory-policy", f"volatile-{policy}")
        await self.primary.configure(
            "appendfsync", self.rng.choice(["always", "everysec", "no"])
        )

    async def compare(self) -> None:
        """At a quiet point, the replica and the append-only file hold what the primary does."""
        async with self.runner.quiet():
            # The replies of the reading would otherwise push keys out.
            await self.primary.configure("maxmemory", 0)
            await self.await_replica()
            held = await read_contents(self.primary)
            require_equal(held, await read_contents(self.replica), "on the replica")
            await self._restart(self.primary)
            require_equal(held, await read_contents(self.primary), "after a restart")
            await self.primary.configure("maxmemory", MAXMEMORY)

    async def await_replica(self) -> None:
        async def has_caught_up() -> bool:
            ours, theirs = await self.primary.info(), await self.replica.info()
            return theirs["master_link_status"] == "up" and all(
                ours[field] == theirs[field]
                for field in ("master_replid", "master_repl_offset")
            )

        await until(has_caught_up, "the replica to catch up")

    async def empty(self) -> None:
        """Once the keys are gone, so is their memory."""
        await self.await_replica()
        await self.primary.call("FLUSHALL")

        async def is_empty() -> bool:
            infos = [await server.info() for server in (self.primary, self.replica)]
            return all(int(info["used_memory"]) < EMPTY_MEMORY for info in infos)

        await until(is_empty, "memory to be freed after FLUSHALL")

    async def _restart(self, server: Server) -> None:
        server.require_alive()
        server.kill()
        server.settings["io-backend"] = self.rng.choice(["auto", "auto", "epoll"])
        server.settings["io-threads"] = self.rng.choice([1, 1, 2])
        await server.start()

    def require_clean_logs(self) -> None:
        """A replica that cannot apply a command syncs again, which would hide the fault."""
        for server in self.primary, self.replica, self.copy:
            server.require_alive()
            log = server.directory / "log"
            text = log.read_text(errors="replace") if log.exists() else ""
            for line in text.splitlines():
                is_bad = any(word in line for word in ("CRITICAL", "panicked"))
                require(not is_bad, f"the {server.name} logged: {line}")
