"""Throwaway PostgreSQL servers, and checks on live views, for the tests, demo and benchmarks."""
