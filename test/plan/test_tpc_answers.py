"""The TPC runs accept any order of ties under LIMIT, and nothing else."""

from collections import Counter

import pytest

from tpc.answers import is_another_valid_answer

QUERY = """SELECT name FROM (VALUES ('a', 1), ('b', 2), ('c', 2), ('d', 2), ('e', 3)) t(name, score)
           ORDER BY score LIMIT 3"""


@pytest.mark.parametrize("names, valid", [("abc", True), ("acd", True), ("bcd", False),
                                          ("abe", False), ("abb", False), ("ab", False),
                                          ("abcd", False)])
def test_only_tied_rows_may_differ(db, names, valid):
    assert is_another_valid_answer(db, QUERY, Counter(f"({name})" for name in names)) == valid
