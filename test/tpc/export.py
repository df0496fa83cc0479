"""Writes a benchmark's schema, data and queries to a directory. Runs in DuckDB's environment."""

import sys
from pathlib import Path

import duckdb

benchmark, scale, directory = sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])
generator = {"tpch": "dbgen", "tpcds": "dsdgen"}[benchmark]

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute(f"CALL {generator}(sf = {scale})")
tables = connection.execute("SELECT table_name, sql FROM duckdb_tables()").fetchall()
(directory / "schema.sql").write_text("\n".join(definition for _, definition in tables))
for table, _ in tables:
    connection.table(table).write_csv(str(directory / f"{table}.csv"), header=False)
queries = connection.execute(f"SELECT query_nr, query FROM {benchmark}_queries()").fetchall()
for number, query in queries:
    (directory / f"q{number}.sql").write_text(query)
