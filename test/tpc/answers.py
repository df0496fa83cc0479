"""Whether rows answer a query whose LIMIT may cut through rows that tie."""

import bisect
import re
from collections import Counter

_LIMIT = re.compile(r"(.*)\bLIMIT\s+(\d+)\s*", re.IGNORECASE | re.DOTALL)


def is_another_valid_answer(db, query, rows):
    """Every row that sorts before the last one's ties must be there, and the rest be such ties."""
    match = _LIMIT.fullmatch(query)
    if not match or rows.total() != int(match[2]):
        return False
    limit = int(match[2])

    def first_with_ties(count):
        if count == 0:
            return Counter()
        return db.multiset(f"{match[1]} FETCH FIRST {count} ROWS WITH TIES")

    if not rows <= first_with_ties(limit):
        return False
    first_tied = bisect.bisect_left(range(limit), limit, key=lambda n: first_with_ties(n).total())
    return first_with_ties(first_tied - 1) <= rows
