"""Runs the recipes of docs/engines.md under the engines' own Python.

`engine_driver.py ENGINE RECIPE` takes a JSON list of steps on standard input, and prints a JSON
list of their outcomes. A step is ["write", JOB, NAME, ROWS] or ["read", JOB].
"""

import functools
import json
import sys
import warnings


def as_columns(rows):
    return {"key": [row[0] for row in rows], "value": [row[1] for row in rows]}


def frame_of(engine, rows):
    if engine == "DuckDB":
        import duckdb

        return duckdb.sql(
            "SELECT unnest($key) AS key, unnest($value) AS value", params=as_columns(rows)
        )
    return __import__(engine.lower()).DataFrame(as_columns(rows))


ROWS_OF = {
    "DuckDB": lambda rows: rows,
    "Polars": lambda frame: frame.rows(),
    "pandas": lambda frame: list(frame.itertuples(index=False)),
    "pyarrow": lambda table: list(zip(*table.to_pydict().values(), strict=True)),
    "Spark": lambda frame: frame.collect(),
}


def start_spark():
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "512m",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def main():
    engine, source = sys.argv[1:]
    steps = json.load(sys.stdin)
    recipe = {"__name__": "recipe"}
    warnings.filterwarnings("error", category=DeprecationWarning, module="recipe")
    exec(source, recipe)
    read = recipe["read_result"]
    if engine == "Spark":
        spark = start_spark()
        read = functools.partial(read, spark)
    outcomes = []
    for verb, job, *rest in steps:
        if verb == "write":
            name, rows = rest
            outcomes.append(recipe["write_map"](job, name, frame_of(engine, rows)))
            continue
        try:
            outcomes.append({"rows": ROWS_OF[engine](read(job))})
        except Exception as error:
            outcomes.append({"error": f"{type(error).__name__}: {error}"})
    if engine == "Spark":
        spark.stop()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
