#!/usr/bin/env python3
"""Rewrites the answers in case files with those of the PostgreSQL 17 that psql connects to.

Usage: record.py FILE...

A case is one line: an operation and its arguments, separated by tabs, then a tab, `=>` and the
answer. To add a case, write the part before the arrow and run this.
"""

import subprocess
import sys

ARROW = "\t=> "

SETUP = """
set timezone = 'UTC';
set datestyle = 'ISO, MDY';
create function pg_temp.answer(expression text) returns text language plpgsql as $$
declare result text; hint text;
begin
    execute format('select format(''%%s'', x) from (select %s) t(x)', expression) into result;
    return replace(result, E'\\n', '\\n');
exception when others then
    get stacked diagnostics hint = pg_exception_hint;
    return rtrim(format('ERROR %s %s %s', sqlstate, sqlerrm, hint));
end $$;
"""


def quote(text):
    return "'" + text.replace("'", "''") + "'"


def expression(operation, *arguments):
    values = [
        f"{quote(text)}::{kind}"
        for kind, text in zip(arguments[::2], arguments[1::2], strict=False)
    ]
    if operation == "read":
        return values[0]
    if operation == "send":
        separator = "_" if arguments[0] in ("jsonb", "numeric", "uuid") else ""
        if arguments[0].startswith(("date", "time", "interval")):
            separator = "_"
        return f"encode({arguments[0]}{separator}send({values[0]}), 'hex')"
    if operation == "compare":
        return "({0} > {1})::int - ({0} < {1})::int".format(*values)
    if operation.startswith("::"):
        return values[0] + operation
    if operation[0].isalpha():
        return f"{operation}({', '.join(values)})"
    return f" {operation} ".join(values)


def record(path):
    with open(path, encoding="utf-8") as file:
        lines = [line.split(ARROW)[0] for line in file.read().splitlines()]
    script = SETUP
    for line in lines:
        fields = line.split("\t")
        if fields[0] == "set":
            script += f"set {fields[1]} = {quote(fields[2])};\n"
        elif len(fields) > 1:
            script += f"select pg_temp.answer({quote(expression(*fields))});\n"
    psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1"]
    output = subprocess.run(psql, input=script, stdout=subprocess.PIPE, text=True, check=True)
    answers = iter(output.stdout.split("\n"))
    with open(path, "w", encoding="utf-8") as file:
        for line in lines:
            is_case = "\t" in line and not line.startswith("set\t")
            print(line + ARROW + next(answers) if is_case else line, file=file)


for argument in sys.argv[1:]:
    record(argument)
