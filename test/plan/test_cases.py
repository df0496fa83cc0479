import re
import subprocess
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.sql"))


def run_in_psql(db, script):
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"], input=script,
                   env=db.server.client_environment(db.name), text=True, check=True)


def sections(case):
    _, setup, query, *steps = re.split(r"^-- (?:setup|view|step)\n", case.read_text(), flags=re.M)
    return setup, query, steps


def run_case(db, case):
    setup, query, steps = sections(case)
    run_in_psql(db, setup)
    db.execute(f"CREATE VIEW plain AS {query}")
    db.execute(f"CREATE LIVE VIEW maintained AS {query}")
    for step in ["-- the creation", *steps]:
        print(step)
        run_in_psql(db, step)
        db.execute("DISCARD PLANS")  # A procedural body keeps what its names once stood for.
        db.assert_read_equals_query("maintained", "TABLE plain")
        db.assert_stored_equals_query("maintained", "TABLE plain")
    assert db.status("maintained")["incremental"] == ("\n-- recomputed" not in case.read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(db, case):
    run_case(db, case)
