"""The table of folders in docs/architecture.md is true, and has no cycle."""

import re

from harness.installation import REPOSITORY

SOURCE = REPOSITORY / "src"
PROGRAM = ("cli", "connect")


def documented_uses():
    """Each folder with all that it may include. One that comes later in the table is an error."""
    text = (REPOSITORY / "docs/architecture.md").read_text()
    table = text.partition("| Folder in `src/` |")[2].partition("\n\n")[0]
    uses = {}
    for folder, direct in re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", table, re.M):
        uses[folder] = {folder}.union(*(uses[each] for each in re.findall(r"`(.*?)`", direct)))
    return uses


def includes():
    for file in SOURCE.rglob("*.[ch]pp"):
        folder = file.parent.relative_to(SOURCE).as_posix()
        for included in re.findall(r'#include "([\w/]+)/\w+\.hpp"', file.read_text()):
            if folder != "." and included != folder:
                yield file, folder, included


def test_folders_include_only_what_the_table_allows():
    uses = documented_uses()
    found = [each for each in includes() if not each[1].startswith(PROGRAM)]
    assert {name for each in found for name in each[1:]} == set(uses)
    assert [(file.name, included) for file, folder, included in found
            if included not in uses[folder]] == []


def test_the_folders_of_the_program_have_no_cycle():
    edges = {each[1:] for each in includes() if each[1].startswith(PROGRAM)}
    assert edges and all(included.startswith(PROGRAM) for _, included in edges)
    while leaves := {edge for edge in edges if all(edge[1] != other[0] for other in edges)}:
        edges -= leaves
    assert edges == set()
