"""Writes that span keys, and the audit that fails if half of one is ever seen."""

from client import Client, Command, require
from workload import Workload

ACCOUNTS = [f"account:{n}" for n in range(16)]
BALANCE = 1000
# Each of these holds a share of the tokens.
LISTS = [f"tokens:list:{n}" for n in range(4)]
SETS = [f"tokens:set:{n}" for n in range(4)]
TOKENS = 40
# Exactly one of these exists.
SEATS = [f"seat:{n}" for n in range(4)]
# A hash, a sorted set and a set with the same members: large enough for a snapshot to share them.
CATALOG = ["catalog:hash", "catalog:sorted", "catalog:set"]
ITEMS = 4000

# It declares none of its keys.
TRANSFER = """
redis.call('DECRBY', ARGV[1], ARGV[3])
return redis.call('INCRBY', ARGV[2], ARGV[3])
"""
CHANGE_SEAT = """
for _, seat in ipairs(KEYS) do
    if redis.call('EXISTS', seat) == 1 then return redis.call('RENAME', seat, ARGV[1]) end
end
return redis.error_reply('the seat is gone')
"""


def stock(prices: dict[int, int]) -> list[Command]:
    return [
        ["HSET", CATALOG[0], *(word for pair in prices.items() for word in pair)],
        ["ZADD", CATALOG[1], *(w for item in prices for w in (prices[item], item))],
        ["SADD", CATALOG[2], *prices],
    ]


async def open_bank(client: Client) -> None:
    await client.transaction(
        [
            *(["SET", account, BALANCE] for account in ACCOUNTS),
            ["RPUSH", LISTS[0], *range(TOKENS)],
            ["SADD", SETS[0], *range(TOKENS)],
            ["SET", SEATS[0], "taken"],
            *stock(dict.fromkeys(range(ITEMS), 0)),
        ]
    )


async def audit(client: Client) -> None:
    where = f"on the {client.name}"
    balances, seats, *holdings = await client.transaction(
        [
            ["MGET", *ACCOUNTS],
            ["EXISTS", *SEATS],
            *(["LRANGE", key, 0, -1] for key in LISTS),
            *(["SMEMBERS", key] for key in SETS),
        ]
    )
    # Outside a transaction, MGET takes another way through the server.
    for seen in balances, await client.call("MGET", *ACCOUNTS):
        total = sum(int(balance or 0) for balance in seen)
        require(total == BALANCE * len(ACCOUNTS), f"balances sum to {total} {where}")
    require(seats == 1, f"{seats} seats are taken {where}")
    for holders in holdings[: len(LISTS)], holdings[len(LISTS) :]:
        tokens = sorted(int(token) for held in holders for token in held)
        require(tokens == list(range(TOKENS)), f"the tokens are {tokens} {where}")


async def audit_catalog(client: Client) -> None:
    fields, scores, members = await client.transaction(
        [
            ["HGETALL", CATALOG[0]],
            ["ZRANGE", CATALOG[1], 0, -1, "WITHSCORES"],
            ["SMEMBERS", CATALOG[2]],
        ]
    )
    prices = sorted(zip(fields[::2], fields[1::2]))
    require(
        prices == sorted(zip(scores[::2], scores[1::2]))
        and [item for item, _ in prices] == sorted(members),
        f"the catalog's three forms differ on the {client.name}",
    )


class Teller(Workload):
    async def round(self, *clients: Client) -> None:
        await clients[0].pipeline([c for _ in range(10) for c in self._move()])
        await self._transfer_watched(clients[0])

    def _move(self) -> list[Command]:
        rng = self.rng
        (payer, payee), amount = rng.sample(ACCOUNTS, 2), rng.randrange(100)
        items = rng.sample(range(ITEMS), 5)
        removals = zip(["HDEL", "ZREM", "SREM"], CATALOG)
        ways: list[list[Command]] = [
            [["DECRBY", payer, amount], ["INCRBY", payee, amount]],
            [["EVAL", TRANSFER, 0, payer, payee, amount]],
            [["EVAL", CHANGE_SEAT, len(SEATS), *SEATS, rng.choice(SEATS)]],
            [["LMOVE", *rng.choices(LISTS, k=2), "LEFT", "RIGHT"]],
            [["SMOVE", *rng.choices(SETS, k=2), rng.randrange(TOKENS)]],
            stock(dict.fromkeys(items, amount)),
            [[remove, key, *items[:2]] for remove, key in removals],
        ]
        way = rng.choice(ways)
        return way if len(way) == 1 else [["MULTI"], *way, ["EXEC"]]

    async def _transfer_watched(self, client: Client) -> None:
        payer, payee = self.rng.sample(ACCOUNTS, 2)
        _, (had, got) = await client.pipeline(
            [["WATCH", payer, payee], ["MGET", payer, payee]]
        )
        await client.transaction([["MSET", payer, int(had) - 1, payee, int(got) + 1]])
