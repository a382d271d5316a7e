"""What the Python programs share: the address, and a value of each type."""

import os
from contextlib import contextmanager
from pathlib import Path

URL = os.environ["DATABASE_URL"]
VALUES = [
    line.split("\t")
    for line in (Path(__file__).parent.parent / "values.tsv").read_text("utf-8").splitlines()
]
COLUMNS = ", ".join(f"c{index} {name}" for index, (name, _) in enumerate(VALUES))
LITERALS = ", ".join(f"$${text}$$::{name}" for name, text in VALUES)
DESCRIBE = """SELECT column_name::text, data_type::text, is_nullable::text
    FROM information_schema.columns WHERE table_name = 'every' ORDER BY ordinal_position"""


def show(label, items):
    for item in items:
        print(label, item)


@contextmanager
def raises(kind):
    try:
        yield
    except kind as error:
        print(type(error).__name__, str(error).splitlines()[0])
    else:
        raise AssertionError(f"no {kind.__name__}")
