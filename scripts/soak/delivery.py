"""Jobs for blocked consumers, and messages for subscribers."""

import asyncio
import random

from client import Client, Command, require
from workload import Workload, together

CONSUMERS = 3


class Jobs(Workload):
    """Each job is delivered once. A kill may take one with it for each pop that it cuts short."""

    connections = 1 + CONSUMERS

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.queues = [f"jobs:{type(self).__name__}:{n}" for n in range(3)]
        self.next_job = 0
        # Each job that has not been delivered, and whether its push was acknowledged.
        self.waiting: dict[int, bool] = {}
        self.unanswered_pops = 0
        self.is_producing = False

    def push(self, queue: str, job: int) -> Command:
        raise NotImplementedError

    async def pop(self, client: Client, consumer: int, seconds: float) -> bytes | None:
        raise NotImplementedError

    async def round(self, *clients: Client) -> None:
        self.is_producing = True
        consumers = (self._consume(c, n) for n, c in enumerate(clients[1:]))
        await together(self._produce(clients[0]), *consumers)
        lost = [job for job, is_certain in self.waiting.items() if is_certain]
        require(len(lost) <= self.unanswered_pops, f"{self.queues} lost jobs {lost}")
        self.waiting, self.unanswered_pops = {}, 0

    async def _produce(self, client: Client) -> None:
        try:
            for _ in range(5):
                jobs = range(self.next_job, self.next_job + self.rng.randint(1, 4))
                self.next_job = jobs.stop
                self.waiting.update(dict.fromkeys(jobs, False))
                pushes = [self.push(self.rng.choice(self.queues), job) for job in jobs]
                await self.rng.choice([client.pipeline, client.transaction])(pushes)
                self.waiting.update({job: True for job in jobs if job in self.waiting})
        finally:
            self.is_producing = False

    async def _consume(self, client: Client, consumer: int) -> None:
        while True:
            is_last_try = not self.is_producing
            self.unanswered_pops += 1
            job = await self.pop(client, consumer, self.rng.choice([0.001, 0.02]))
            self.unanswered_pops -= 1
            if job is not None:
                was_waiting = self.waiting.pop(int(job), None) is not None
                require(was_waiting, f"{self.queues} delivered job {int(job)} twice")
            elif is_last_try:
                return


class Lists(Jobs):
    def push(self, queue: str, job: int) -> Command:
        return ["RPUSH", queue, job]

    async def pop(self, client: Client, consumer: int, seconds: float) -> bytes | None:
        if consumer == 0:
            popped = await client.call("BLPOP", *self.queues, seconds)
            return popped and popped[1]
        if consumer == 1:
            count = len(self.queues)
            popped = await client.call("BLMPOP", seconds, count, *self.queues, "RIGHT")
            return popped and popped[1][0]
        move: Command = ["BLMOVE", self.queues[0], "jobs:own", "LEFT", "RIGHT", seconds]
        return (await client.pipeline([move, ["LPOP", "jobs:own"]]))[1]


class SortedSets(Jobs):
    def push(self, queue: str, job: int) -> Command:
        return ["ZADD", queue, job % 7, job]

    async def pop(self, client: Client, consumer: int, seconds: float) -> bytes | None:
        popped = await client.call("BZPOPMIN", *self.queues, seconds)
        return popped and popped[1]


class Streams(Jobs):
    async def round(self, *clients: Client) -> None:
        clients[0].tolerated = ["BUSYGROUP"]
        await clients[0].pipeline(
            [["XGROUP", "CREATE", key, "g", 0, "MKSTREAM"] for key in self.queues]
        )
        await super().round(*clients)

    def push(self, queue: str, job: int) -> Command:
        return ["XADD", queue, "MAXLEN", "~", 1000, "*", "job", job]

    async def pop(self, client: Client, consumer: int, seconds: float) -> bytes | None:
        # Each reads one stream, as a read of several may deliver several jobs.
        queue, wait = self.queues[consumer], round(seconds * 1000)
        words = f"GROUP g {consumer} COUNT 1 BLOCK {wait} STREAMS {queue} >"
        read = await client.call("XREADGROUP", *words.split())
        if read is None:
            return None
        entry, (_, job) = read[0][1][0]
        await client.call("XACK", queue, "g", entry)
        return job


class Messages(Workload):
    """One publisher's messages arrive in order across channels, and a push wakes its waiter."""

    connections = 3

    async def round(self, *clients: Client) -> None:
        publisher, subscriber, sleeper = clients
        rng, channels = self.rng, ["news:a", "news:b", "news:c"]
        await subscriber.pipeline([["SUBSCRIBE", channel] for channel in channels])
        await publisher.call("DEL", "bell:a", "bell:b")
        sleeper.send([["BLPOP", "bell:a", "bell:b", 0], ["GET", "bell:note"]])
        await asyncio.sleep(rng.choice([0, 0.005]))

        sizes = rng.choices([8, 500, 40_000], [50, 10, 1], k=rng.randint(1, 60))
        sent = [[rng.choice(channels).encode(), rng.randbytes(n)] for n in sizes]
        note = rng.randbytes(8)
        await publisher.pipeline(
            [
                *(["PUBLISH", *message] for message in sent),
                ["SET", "bell:note", note],
                ["RPUSH", rng.choice(["bell:a", "bell:b"]), "ring"],
            ]
        )
        heard = [message[1:] for message in await subscriber.receive(len(sent))]
        require(heard == sent, "a subscriber got other messages than were published")
        _, read = await sleeper.receive(2)
        require(read == note, "a woken client missed a write from before the push")
        await subscriber.pipeline([["UNSUBSCRIBE", channel] for channel in channels])
