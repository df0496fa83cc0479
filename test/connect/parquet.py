"""DuckDB, which has its own implementation of Parquet."""

import json
import subprocess

import pytest

from connect.program import TOOLS
from harness.installation import REPOSITORY

DUCKDB = TOOLS / "duckdb/bin/duckdb"

needs_parquet = pytest.mark.skipif(
    not (DUCKDB.exists() and (REPOSITORY / "build/cmake/live-views-arrow").exists()),
    reason="`make test-connectors` installs Arrow and DuckDB, given micromamba and npm")


def duckdb(statements):
    """Returns the rows of the one query among them."""
    output = subprocess.check_output(
        [DUCKDB, "-init", "/dev/null", "-bail", "-json", "-c",
         "SET autoinstall_known_extensions = false; " + statements], env={"TZ": "UTC"}, text=True)
    return [tuple(row.values()) for row in json.loads(output or "[]")]
