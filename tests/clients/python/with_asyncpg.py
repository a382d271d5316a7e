"""asyncpg, which speaks binary, looks array types up, and resets what returns to its pool."""

import asyncio

import asyncpg
from common import COLUMNS, DESCRIBE, LITERALS, URL, VALUES, raises, show


async def types(connection):
    await connection.execute(f"CREATE TABLE every ({COLUMNS})")
    row = await connection.fetchrow(f"SELECT {LITERALS}")
    placeholders = ", ".join(f"${n + 1}" for n in range(len(VALUES)))
    insert = await connection.prepare(f"INSERT INTO every VALUES ({placeholders})")
    show("parameter", insert.get_parameters())
    await insert.fetch(*row)
    await connection.copy_records_to_table("every", records=[tuple(row)])
    for stored in await connection.fetch("SELECT * FROM every"):
        show("value", stored)
    show("described", await connection.fetch(DESCRIBE))


async def transactions(connection):
    await connection.execute("CREATE TABLE items (id int PRIMARY KEY, hits int)")
    async with connection.transaction():
        await connection.executemany("INSERT INTO items VALUES ($1, 0)", [(n,) for n in range(5)])
        with raises(asyncpg.DivisionByZeroError):
            async with connection.transaction():
                await connection.execute("DELETE FROM items")
                await connection.fetch("SELECT 1 / $1::int", 0)
        async for row in connection.cursor("SELECT * FROM items ORDER BY id", prefetch=2):
            print(row)


async def main():
    async with asyncpg.create_pool(URL, min_size=2, max_size=3) as pool:
        for step in [types, transactions]:
            async with pool.acquire() as connection:
                await step(connection)
        update = "UPDATE items SET hits = hits + 1 WHERE id = ANY($1::int[])"
        await asyncio.gather(*(pool.execute(update, [1, 3]) for _ in range(10)))
        show("counted", await pool.fetch("SELECT * FROM items ORDER BY id"))


asyncio.run(main())
