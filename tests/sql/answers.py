"""Answers queries with SQLite. Reads {"rows": {table: [row]}, "queries": [text]}, and prints each query's rows as a line of JSON."""

import json
import sqlite3
import sys

SCHEMA = """
PRAGMA case_sensitive_like = ON;
CREATE TABLE a (id INT, k TEXT, g INT, x INT, d REAL, s TEXT, f INT, ts INT);
CREATE TABLE b (id INT, k TEXT, g INT, x INT, d REAL, s TEXT, f INT, ts INT);
CREATE TABLE versions (g INT, label TEXT, weight REAL, ts INT, deleted INT);
CREATE TABLE numbers (n INT);
INSERT INTO numbers VALUES (0), (1), (2), (3), (4), (5);
"""

LATEST = """
CREATE TABLE dims AS SELECT g, label, weight, ts FROM versions AS v
WHERE NOT deleted AND ts = (SELECT MAX(ts) FROM versions WHERE g = v.g)
"""


def main() -> None:
    request = json.load(sys.stdin)
    database = sqlite3.connect(":memory:")
    database.executescript(SCHEMA)
    for table, rows in request["rows"].items():
        database.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows
        )
    database.execute(LATEST)
    for query in request["queries"]:
        try:
            print(json.dumps(database.execute(query).fetchall()))
        except sqlite3.Error as error:
            sys.exit(f"{error}: {query}")


if __name__ == "__main__":
    main()
