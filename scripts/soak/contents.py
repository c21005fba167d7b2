"""Reads all that a server holds, in a form that is equal on servers that hold the same."""

from typing import Any

from churn import CACHE_DATABASE, MIXED_DATABASES
from client import Client, Command, require
from servers import Server

Contents = dict[tuple[int, bytes], object]

READS: dict[bytes, Command] = {
    b"string": ["DIGEST"],
    b"list": ["LRANGE", 0, -1],
    b"set": ["SMEMBERS"],
    b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
    b"hash": ["HGETALL"],
    b"stream": ["XRANGE", "-", "+"],
}


async def read_contents(server: Server) -> Contents:
    contents: Contents = {}
    async with server.connection() as client:
        for database in 0, CACHE_DATABASE, *MIXED_DATABASES:
            _, keys = await client.pipeline([["SELECT", database], ["KEYS", "*"]])
            types = await client.pipeline([["TYPE", key] for key in keys])
            deadlines = await client.pipeline([["PEXPIRETIME", key] for key in keys])
            reads = (READS.get(kind, ["DUMP"]) for kind in types)
            values = await client.pipeline(
                [[read[0], key, *read[1:]] for key, read in zip(keys, reads)]
            )
            for key, kind, deadline, value in zip(keys, types, deadlines, values):
                whole = await complete(client, key, kind, value)
                contents[database, key] = (kind, deadline, whole)
    return contents


async def complete(client: Client, key: bytes, kind: bytes, value: Any) -> object:
    """Puts a value in a fixed order, and adds what its read left out."""
    if kind == b"set":
        return sorted(value)
    if kind == b"hash" and (fields := value[::2]):
        deadlines = await client.call(
            "HPEXPIRETIME", key, "FIELDS", len(fields), *fields
        )
        return sorted(zip(fields, value[1::2], deadlines))
    if kind == b"stream":
        groups = []
        for group in await client.call("XINFO", "GROUPS", key):
            pending = await client.call("XPENDING", key, group[1], "-", "+", 1 << 30)
            owners = [(entry, owner, count) for entry, owner, _, count in pending]
            groups.append((group, owners))
        return groups, value
    return value


def require_equal(ours: Contents, theirs: Contents, whose: str) -> None:
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    for key in differing[:1]:
        one, other = repr(ours.get(key)), repr(theirs.get(key))
        same = next((n for n, (a, b) in enumerate(zip(one, other)) if a != b), 0)
        around = slice(max(0, same - 150), same + 150)
        require(
            False,
            f"{len(differing)} keys differ {whose}, such as {key}:\n"
            f"  {one[around]}\n  {other[around]}",
        )
