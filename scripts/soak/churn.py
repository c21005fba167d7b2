"""Load that nobody keeps a model of. The replica and the files must still end up the same."""

import pathlib
import random
from collections.abc import Callable

from client import Client, Command, require
from workload import LONG_LIFE, SHORT_LIFE, Workload

CACHE_DATABASE, MIXED_DATABASES = 1, (2, 3)
# What a valid command may be told, as nobody knows what its keys hold.
EXPECTED_ERRORS = [
    "no such key",
    "index out of range",
    "NOGROUP",
    "requires the key to exist",
    "BUSYGROUP",
    "objects are the same",
]
TYPES = ["string", "number", "bits", "hll", "list", "hash", "set", "zset", "geo"]
TYPES += ["stream", "bloom"]


class Cache(Workload):
    """Overfills the server with keys that may be evicted, in sizes that shift over time."""

    sizes = (10_000, 100_000)

    async def round(self, *clients: Client) -> None:
        rng = self.rng
        if rng.random() < 0.005:
            self.sizes = rng.choice([(100, 2000), (2000, 20_000), (10_000, 100_000)])
        numbers = (rng.randrange(1 << rng.choice([8, 14, 30, 30])) for _ in range(100))
        names = [b"cache:%d;" % number for number in numbers]
        writes: list[Command] = []
        for name in names[: 500_000 // self.sizes[1]]:
            value = name * (rng.randint(*self.sizes) // len(name))
            life = rng.choices([rng.randint(1, SHORT_LIFE), LONG_LIFE], [1, 9])[0]
            writes.append(["SET", name, value, "PX", life])
        names = rng.sample(names, 20)
        replies = await clients[0].pipeline(
            [["SELECT", CACHE_DATABASE], *writes, ["MGET", *names]]
        )
        for name, value in zip(names, replies[-1]):
            is_right = value is None or value == name * (len(value) // len(name))
            require(is_right, f"{name!r} holds {value!r:.100}")


class Mixed(Workload):
    """The commands of `commands.txt`: plain, in transactions and in scripts."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        lines = (
            (pathlib.Path(__file__).parent / "commands.txt").read_text().splitlines()
        )
        self.templates = [line.split() for line in lines if line and line[0] != "#"]
        self.type = TYPES[0]
        self.blanks: dict[str, Callable[[], list[str | int | float]]] = {
            **{f"<{name}>": lambda name=name: [self._key(name)] for name in TYPES},
            "<key>": lambda: [self._key(self.type)],
            "<word>": lambda: [self._word()],
            "<words>": lambda: [self._word() for _ in self._several()],
            "<pairs>": lambda: [self._word() for _ in self._several() for _ in "ab"],
            "<scored>": lambda: [
                word for _ in self._several() for word in (self._real(), self._word())
            ],
            "<field>": lambda: [rng.randrange(8)],
            "<index>": lambda: [rng.randint(-300, 300)],
            "<count>": lambda: [rng.randint(1, 20)],
            "<offset>": lambda: [rng.randrange(1 << rng.randint(1, 18))],
            "<real>": lambda: [self._real()],
            "<life>": lambda: [rng.choice([rng.randint(1, SHORT_LIFE), LONG_LIFE])],
            "<database>": lambda: [rng.choice(MIXED_DATABASES)],
        }

    async def round(self, *clients: Client) -> None:
        rng, client = self.rng, clients[0]
        client.tolerated = EXPECTED_ERRORS
        commands: list[Command] = [["SELECT", rng.choice(MIXED_DATABASES)]]
        for _ in range(rng.choice([1, 10, 60])):
            command, way = self._command(), rng.random()
            if way < 0.1:
                commands += [["MULTI"], command, self._command(), ["EXEC"]]
            elif way < 0.2:
                commands += [["EVAL", "return redis.call(unpack(ARGV))", 0, *command]]
            else:
                commands += [command]
        if rng.random() < 0.02:
            commands += [["SWAPDB", *MIXED_DATABASES]]
        if rng.random() < 0.001:
            commands += [["FLUSHDB"]]
        await client.pipeline(commands)

    def _command(self) -> Command:
        self.type = self.rng.choice(TYPES)
        template = self.rng.choice(self.templates)
        filled = (self.blanks[w]() if w in self.blanks else [w] for w in template)
        return [word for words in filled for word in words]

    def _key(self, type_name: str) -> str:
        return f"{type_name}:{self.rng.randrange(6)}"

    def _word(self) -> str:
        number = self.rng.randrange(1 << self.rng.randint(2, 11))
        return self.rng.choices(["", "w", "long" * 30], [60, 60, 1])[0] + str(number)

    def _real(self) -> float:
        return round(self.rng.uniform(-80, 80), self.rng.randrange(3))

    def _several(self) -> range:
        return range(self.rng.choices([1, 4, 200], [20, 10, 1])[0])
