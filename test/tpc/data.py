"""Generates a benchmark's tables once, loads them, and changes them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.database import Database

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "live_views"
DUCKDB = "python-duckdb=1.1.3"  # Later builds lack the generators.
SHARE_CHANGED = 0.02


def _duckdb_python() -> Path:
    environment = CACHE / "duckdb"
    if not (environment / "bin" / "python").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"micromamba is needed, to install {DUCKDB} from conda-forge")
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", environment,
                        "--channel", "conda-forge", DUCKDB], check=True)
    return environment / "bin" / "python"


def generated(benchmark: str, scale: float) -> Path:
    directory = CACHE / f"{benchmark}-{scale:g}"
    if not directory.exists():
        partial = CACHE / f"partial-{os.getpid()}"
        python = _duckdb_python()
        partial.mkdir()
        subprocess.run([python, "-I", Path(__file__).with_name("export.py"), benchmark, str(scale),
                        partial], check=True)
        partial.rename(directory)
    return directory


def query(directory: Path, number: int) -> str:
    return (directory / f"q{number}.sql").read_text().rstrip("; \n")


def copy_tables(db: Database, directory: Path) -> list[str]:
    """Returns their names."""
    db.execute((directory / "schema.sql").read_text())
    files = sorted(directory.glob("*.csv"))
    for path in files:
        with (db.connection.cursor().copy(f"COPY {path.stem} FROM STDIN (FORMAT csv)") as copy,
              path.open("rb") as rows):
            shutil.copyfileobj(rows, copy)
    return [path.stem for path in files]


def load(db: Database, benchmark: str, directory: Path) -> list["Table"]:
    names = copy_tables(db, directory)
    if benchmark == "tpcds":
        db.execute(Path(__file__).with_name("tpcds_matches.sql").read_text())
        db.execute("SET enable_nestloop = off")  # PostgreSQL misjudges the CTEs of q4 and q11.
    db.execute("SELECT setseed(0.5)")
    tables = [Table(db, name) for name in names]
    db.execute("VACUUM ANALYZE")
    return tables


class Table:
    """Deleted rows wait in a spare table, to be inserted again."""

    def __init__(self, db: Database, name: str) -> None:
        self._db = db
        self.name = name
        self._columns = {column: kind for column, kind in db.rows(
            "SELECT column_name, data_type FROM information_schema.columns"
            " WHERE table_name = %s ORDER BY ordinal_position", [name])}
        # Without these, PostgreSQL itself takes hours over some of the correlated subqueries.
        for position, column in enumerate(self._columns):
            if position == 0 or column.endswith(("key", "customer_sk", "order_number")):
                db.execute(f"CREATE INDEX ON {self.name} ({column})")
        db.execute(f"CREATE TABLE spare_{self.name} (LIKE {self.name})")
        size = db.value(f"SELECT count(*) FROM {self.name}")
        self._batch = max(1, int(size * SHARE_CHANGED))
        self.is_large = size >= 100
        if self.is_large:
            self.delete()

    def insert(self) -> None:
        self._db.execute(f"WITH moved AS (DELETE FROM spare_{self.name} RETURNING *)"
                         f" INSERT INTO {self.name} TABLE moved")

    def delete(self) -> None:
        self._db.execute(f"WITH moved AS (DELETE FROM {self.name} WHERE {self._some_rows()}"
                         f" RETURNING *) INSERT INTO spare_{self.name} TABLE moved")

    def update(self) -> None:
        """Some rows take all but their first column from other rows; some change one value."""
        _, *others = self._columns
        sample = (f"(SELECT row_number() OVER () AS n, * FROM (SELECT ctid AS place, * FROM"
                  f" {self.name} ORDER BY random() LIMIT {self._batch}) rows)")
        self._db.execute(
            f"UPDATE {self.name} SET {', '.join(f'{name} = donor.{name}' for name in others)}"
            f" FROM {sample} target JOIN {sample} donor USING (n)"
            f" WHERE {self.name}.ctid = target.place")
        last = others[-1]
        change = "|| '+'" if self._columns[last] == "character varying" else "+ 1"
        self._db.execute(
            f"UPDATE {self.name} SET {last} = {last} {change} WHERE {self._some_rows()}")

    def _some_rows(self) -> str:
        return (f"ctid = ANY (ARRAY(SELECT ctid FROM {self.name}"
                f" ORDER BY random() LIMIT {self._batch}))")
