"""Follows a subscription with psycopg2, psycopg 3 and asyncpg."""

import asyncio
from typing import Any

import asyncpg
import psycopg
import psycopg2
from common import URL

DECLARE = "DECLARE c SUBSCRIPTION CURSOR FOR s SINCE "
FETCH = "FETCH 1 FROM c WITH (timeout = '10 ms')"


def follow(connection: Any) -> None:
    """Both drivers open a transaction unasked, which the cursor outlasts."""
    cursor = connection.cursor()
    cursor.execute(DECLARE + "begin()")
    while True:
        connection.rollback()
        cursor.execute(FETCH)
        row = cursor.fetchone()
        if row is None:
            return
        print(row[0], row[1])
        cursor.execute("CLOSE c")
        cursor.execute(DECLARE + "%s", (row[2] + 1,))


async def follow_async() -> None:
    connection = await asyncpg.connect(URL)
    await connection.execute(DECLARE + "begin()")
    while row := await connection.fetchrow(FETCH):
        print(row["id"], row["op"])
        await connection.execute("CLOSE c")
        await connection.execute(DECLARE + "$1", row["rw_timestamp"] + 1)
    await connection.close()


follow(psycopg2.connect(URL))
follow(psycopg.connect(URL))
asyncio.run(follow_async())
