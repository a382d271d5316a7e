"""psycopg2, which writes parameters into the statement and opens transactions unasked."""

import io

import psycopg2
from common import COLUMNS, DESCRIBE, LITERALS, URL, VALUES, raises, show
from psycopg2 import errors, extras

extras.register_uuid()
extras.register_default_json()
psycopg2.extensions.register_adapter(dict, extras.Json)
connection = psycopg2.connect(URL)
cursor = connection.cursor()

cursor.execute(f"CREATE TABLE every ({COLUMNS})")
cursor.execute(f"SELECT {LITERALS}")
row = cursor.fetchone()
cursor.execute(f"INSERT INTO every VALUES ({', '.join(['%s'] * len(VALUES))})", row)
cursor.execute("SELECT * FROM every")
show("value", (bytes(v) if isinstance(v, memoryview) else v for v in cursor.fetchone()[:-4]))
show("column", cursor.description)
cursor.execute("SELECT to_jsonb(every)::text FROM every")
show("stored", cursor)
cursor.execute(DESCRIBE)
show("described", cursor)

cursor.execute("CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL)")
extras.execute_values(cursor, "INSERT INTO items VALUES %s", [(n, f"n{n}") for n in range(9)])
cursor.copy_from(io.StringIO("9\tnine\n"), "items")
connection.commit()

cursor.execute("DELETE FROM items")
with raises(errors.NotNullViolation):
    cursor.execute("INSERT INTO items VALUES (%s, %s)", (10, None))
with raises(errors.InFailedSqlTransaction):
    cursor.execute("SELECT 1")
connection.rollback()

with connection, connection.cursor("pages") as pages:
    pages.itersize = 3
    pages.execute("SELECT * FROM items WHERE id >= %s ORDER BY id", (2,))
    show("paged", pages)
connection.reset()
