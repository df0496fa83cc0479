"""Seeded random schemas, queries and writes, with PostgreSQL as the oracle.

Only queries with one right answer are made:
- Where order matters (LIMIT, DISTINCT ON, lag, array_agg, ROWS frames), the sort keys tell apart
  any two rows that the result could.
- Where one of several equal values is picked (1.0 or 1.00), it is put in a canonical form.
- Floats are multiples of 1/4, so their sums are exact in any order.
- No expression can fail, except for one in some queries, placed where every plan must reach it.
- Timestamps lie decades from now().

The oracle has one known fault. Before version 18, PostgreSQL leaves out a sort key that is constant
or repeats another, although grouping sets then add NULLs to it. Seeds 132, 239, 269, 466 meet it.
"""
