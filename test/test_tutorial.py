"""docs/tutorial.md prints what it says that it does."""

import re
import subprocess

from harness.installation import REPOSITORY


def lines(text):
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def test_the_tutorial(db):
    blocks = re.findall(r"```(sql|text)\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(),
                        re.S)
    script, expected = ("".join(text for kind, text in blocks if kind == wanted)
                        for wanted in ("sql", "text"))
    printed = subprocess.run(
        ["psql", "--no-psqlrc", "--quiet", "--pset=footer=off", "--set=ON_ERROR_STOP=1"],
        input=script, env=db.server.client_environment(db.name), text=True, check=True,
        stdout=subprocess.PIPE).stdout
    assert lines(printed) == lines(expected) != []
