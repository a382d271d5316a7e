"""psycopg 3: both formats, savepoints, the pipeline, COPY and server-side cursors."""

import psycopg
from common import COLUMNS, DESCRIBE, LITERALS, URL, VALUES, raises, show
from psycopg import errors
from psycopg.types import TypeInfo
from psycopg.types.json import Jsonb

connection = psycopg.connect(URL)
execute = connection.execute

execute(f"CREATE TABLE every ({COLUMNS})")
row = [Jsonb(v) if isinstance(v, dict) else v for v in execute(f"SELECT {LITERALS}").fetchone()]
for placeholder in ["%s", "%t", "%b"]:
    execute(f"INSERT INTO every VALUES ({', '.join([placeholder] * len(VALUES))})", row)
for binary in [False, True]:
    for stored in execute("SELECT * FROM every", binary=binary):
        show("value", stored)
show("described", execute(DESCRIBE))
print(TypeInfo.fetch(connection, "numeric"))

execute("CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL)")
cursor = connection.cursor()
cursor.executemany("INSERT INTO items VALUES (%s, %s)", [(n, f"n{n}") for n in range(9)])
with raises(errors.NotNullViolation), connection.transaction():
    execute("DELETE FROM items")
    execute("INSERT INTO items VALUES (%s, %s)", (9, None))
connection.commit()

# From the sixth run on it is prepared, and the rollback deallocates it.
for n in range(9):
    show("prepared", execute("SELECT name FROM items WHERE id = %s", (n,)))
connection.rollback()

with raises(errors.DivisionByZero), connection.pipeline():
    execute("INSERT INTO items VALUES (20, 'lost')")
    execute("SELECT 1 / %s", (0,))
connection.rollback()
with connection.pipeline():
    execute("UPDATE items SET name = upper(name) WHERE id < %s", (3,))
    names = execute("SELECT name FROM items ORDER BY id")
show("pipelined", names)

with cursor.copy("COPY items FROM STDIN (FORMAT binary)") as copy:
    copy.set_types(["int4", "text"])
    copy.write_row((30, "copied"))
with cursor.copy("COPY (SELECT * FROM items ORDER BY id) TO STDOUT") as copy:
    show("copied", copy.rows())
with connection.cursor("pages") as pages:
    pages.itersize = 4
    show("paged", pages.execute("SELECT * FROM items WHERE id > %s ORDER BY id", (1,)))
connection.commit()
