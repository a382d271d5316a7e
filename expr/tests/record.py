#!/usr/bin/env python3
"""Fills in the answers in a file of cases by asking the PostgreSQL that `psql` reaches.

The database must have been created with the encoding UTF8 and the locale C.UTF-8.
Usage: record.py cases/*.txt
"""

import subprocess
import sys

ANSWER = """
SET timezone = 'America/New_York';
CREATE FUNCTION pg_temp.answer(expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
  EXECUTE format($q$SELECT t.typname || ' ' || CASE WHEN v IS NULL THEN 'NULL' ELSE concat(v) END
                    FROM (SELECT %s AS v) s JOIN pg_type t ON t.oid = pg_typeof(v)$q$, expression)
  INTO result;
  RETURN replace(result, chr(10), chr(92) || 'n');
EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE || ' ' || replace(SQLERRM, 'pg_catalog.', '');
END $$;
"""


def quote(text):
    return "'" + text.replace("'", "''") + "'"


def value(argument):
    data_type, _, text = argument.partition(" ")
    literal = "NULL" if text == "NULL" else quote(text)
    return literal if data_type == "unknown" else f"{literal}::{data_type}"


def sql(case):
    name, *arguments = case.split(" ; ")
    values = [value(argument) for argument in arguments]
    if name.startswith("::"):
        return values[0] + name
    if name.startswith("rows "):
        return f"ARRAY(SELECT {name[5:]}({', '.join(values)}))"
    if name.endswith((" ANY", " ALL")):
        return f"{values[0]} {name} ({values[1]})"
    if name == "[]":
        return f"({values[0]})[{':'.join(values[1:])}]"
    if name in ("extract", "position"):
        name = f'pg_catalog."{name}"'
    if name[0].islower():
        return f"{name}({', '.join(values)})"
    if name.startswith("IS") and len(values) == 1:
        return f"{values[0]} {name}"
    return " ".join(values[:-1] + [name] + values[-1:])


for path in sys.argv[1:]:
    with open(path, encoding="utf-8") as file:
        cases = [line.rstrip("\n").split(" => ")[0] for line in file]
    script = ANSWER + "".join(f"SELECT pg_temp.answer({quote(sql(case))});\n" for case in cases)
    psql = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1"]
    answers = subprocess.run(psql, input=script, capture_output=True, encoding="utf-8", check=True)
    with open(path, "w", encoding="utf-8") as file:
        for case, answer in zip(cases, answers.stdout.splitlines(), strict=True):
            file.write(f"{case} => {answer}\n")
