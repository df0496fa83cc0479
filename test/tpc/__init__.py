"""The TPC-H and TPC-DS queries, unchanged, as live views under changes to every table."""
