"""Takes a JSON list of queries on standard input, and prints a JSON list of their rows."""

import json
import sys

import duckdb

if __name__ == "__main__":
    answers = [duckdb.execute(query).fetchall() for query in json.load(sys.stdin)]
    print(json.dumps(answers, default=str))
