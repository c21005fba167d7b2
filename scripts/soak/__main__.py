"""Soaks a primary and its replica in mixed load, snapshots, rewrites and kill -9.

It stops at the first broken invariant, exits with status 1, and keeps the files and logs.
"""

import argparse
import asyncio
import collections
import pathlib
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback

import bank
from churn import Cache, Mixed
from client import HOST, Fault, require
from delivery import Lists, Messages, SortedSets, Streams
from events import Events
from ledger import MIB, Blob, Ledger
from servers import Server
from watchers import MAXMEMORY, Auditor, Follower, Memory
from workload import Runner, Workload

RELEASE = pathlib.Path(__file__).parents[2] / "target/release/baton-server"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("soak", description=__doc__)
    add = parser.add_argument
    add("--server", default=str(RELEASE), help="default: the release build")
    add("--seconds", type=float, default=1800, help="default: 1800")
    add("--workers", type=int, default=4, help="default: 4")
    add("--seed", type=int, default=random.randrange(1 << 32), help="default: random")
    add("--load", type=float, default=100, help="percent of the time that clients send")
    add("--gap", type=float, default=5, help="mean seconds between events, default: 5")
    add("settings", nargs="*", help="more arguments for the servers, after --")
    return parser.parse_args()


class Soak:
    def __init__(self, options: argparse.Namespace, directory: pathlib.Path) -> None:
        self.options, self.seeds = options, random.Random(options.seed)
        command = [options.server, "--workers", str(options.workers), *options.settings]
        logging: dict[str, object] = {
            "appendonly": "yes",
            "auto-aof-rewrite-min-size": "256mb",
        }
        primary = Server(command, directory / "primary", logging)
        primary.settings |= {
            "maxmemory": MAXMEMORY,
            "maxmemory-policy": "volatile-lru",
            "repl-backlog-size": "16mb",
            "repl-diskless-sync-delay": 0,
        }
        replica = Server(command, directory / "replica", logging)
        replica.settings["replicaof"] = f"{HOST} {primary.port}"
        copy = Server(command, directory / "snapshot", {})
        self.servers = [primary, replica, copy]
        self.runner = Runner(options.load / 100)
        ledgers = [Ledger(self._rng(), name) for name in "ab"]
        self.events = Events(self._rng(), self.runner, ledgers, *self.servers)
        self.happened: collections.Counter[str] = collections.Counter()

        self.memory = Memory(self._rng(), copies=1)
        kinds = [bank.Teller] * 3 + [Mixed, Cache] * 2
        kinds += [Lists, SortedSets, Streams, Messages]
        loads: list[Workload] = [kind(self._rng()) for kind in kinds]
        loads += [Blob(self._rng(), name) for name in "ab"]
        loads += [*ledgers, Auditor(self._rng(), ledgers), self.memory]
        self.loads = [(load, primary) for load in loads]
        self.loads += [(Follower(self._rng(), ledgers, primary), replica)]
        # During a full sync, it holds the old data beside the new.
        self.loads += [(Memory(self._rng(), copies=2), replica)]

    def _rng(self) -> random.Random:
        return random.Random(self.seeds.getrandbits(64))

    async def run(self) -> None:
        events = self.events
        await events.primary.start()
        async with events.primary.connection() as client:
            await bank.open_bank(client)
        await events.replica.start()
        await events.await_replica()
        filler = Cache(self._rng())
        async with events.primary.connection() as client:
            while int((await client.info())["used_memory"]) < 0.9 * MAXMEMORY:
                await filler.round(client)
        # From here on, the replica restarts with data.
        async with events.primary.connection() as client:
            await client.pipeline([["INCR", "waits"], ["WAITAOF", 1, 1, 0]])

        tasks = [asyncio.create_task(self.runner.keep_running(*x)) for x in self.loads]
        tasks.append(asyncio.create_task(self._direct()))
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        for task in done:
            task.result()
        await events.empty()
        events.require_clean_logs()
        idle = [name for name, rounds in self.runner.rounds.items() if not rounds]
        require(not idle, f"{idle} never finished a round")
        require(self.memory.has_evicted, "the run was too short to evict a key")

    async def _direct(self) -> None:
        began, events, pauses = time.monotonic(), self.events, self._rng()
        for event in events.shuffled():
            await asyncio.sleep(pauses.uniform(0, 2 * self.options.gap))
            elapsed = time.monotonic() - began
            if elapsed > self.options.seconds:
                break
            info = await events.primary.info()
            print(
                f"{elapsed:6.0f} s  {event.__name__:13}"
                f" {int(info['used_memory']) // MIB:4} MiB used"
                f" {int(info['used_memory_rss']) // MIB:4} MiB resident"
                f" {info['evicted_keys']:>8} evicted",
                flush=True,
            )
            await event()
            events.require_clean_logs()
            self.happened[event.__name__] += 1
        await events.compare()

    def report(self) -> None:
        for title, counts in ("events", self.happened), ("rounds", self.runner.rounds):
            print(f"{title}:", ", ".join(f"{n} {name}" for name, n in counts.items()))
        used, resident = self.memory.most_used, self.memory.most_resident
        print(
            f"with a limit of {MAXMEMORY // MIB} MiB, the primary used at most"
            f" {used // MIB}, and {resident // MIB} were resident"
        )


def main() -> int:
    options = parse_arguments()
    directory = pathlib.Path(tempfile.mkdtemp(prefix="baton-soak-"))
    print(f"seed {options.seed}, files in {directory}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    soak = Soak(options, directory)
    try:
        asyncio.run(soak.run())
    except Fault as fault:
        traceback.print_exc()
        print(f"FAILED with seed {options.seed}, files in {directory}: {fault}")
        return 1
    finally:
        for server in soak.servers:
            server.kill()
    soak.report()
    shutil.rmtree(directory)
    print("passed")
    return 0


sys.exit(main())
