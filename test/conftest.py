"""Fixtures for tests that need a server. Each fails its test on trouble in the server's log."""

import contextlib

import pytest

from harness.database import temporary_database
from harness.server import (PATIENCE_SECONDS, TEST_SETTINGS, empty_server, temporary_installation,
                            temporary_server)

pytest.register_assert_rewrite("shop")

# A hang should fail one test, not stall the suite.
SETTINGS = {**TEST_SETTINGS, "statement_timeout": f"{2 * PATIENCE_SECONDS}s"}


@pytest.fixture(scope="session")
def installation():
    with temporary_installation() as staged:
        yield staged


@pytest.fixture(scope="session")
def cli(installation):
    """The path of the live-views program."""
    return installation.install_cli()


@pytest.fixture(scope="session")
def shared_server(installation):
    with temporary_server(SETTINGS, installation) as server:
        yield server


@pytest.fixture
def db(shared_server):
    """A new database with the extension, on a server that other tests use too."""
    try:
        with temporary_database(shared_server) as database:
            yield database
    finally:
        shared_server.log.check()


@pytest.fixture
def since(db):
    """Skips the test on a server that lacks a feature: since(17)."""
    def require(major):
        if db.connection.info.server_version < major * 10000:
            pytest.skip(f"this came with PostgreSQL {major}")

    return require


@pytest.fixture
def assert_stored_equals_query(db):
    return db.assert_stored_equals_query


@pytest.fixture
def private_server(installation):
    """Starts servers to kill or to misconfigure: private_server({"wal_level": "replica"})."""
    with contextlib.ExitStack() as cleanup:
        def start(settings=None):
            server = cleanup.enter_context(
                temporary_server({**SETTINGS, **(settings or {})}, installation))
            cleanup.callback(server.log.check)
            return server

        yield start


@pytest.fixture
def private_db(private_server):
    """Like private_server, but gives a database with the extension; its server is `.server`."""
    with contextlib.ExitStack() as cleanup:
        yield lambda settings=None: cleanup.enter_context(
            temporary_database(private_server(settings)))


@pytest.fixture
def copy_server(installation):
    """Takes a base backup, not yet started: copy_server(primary, settings, standby=True)."""
    with contextlib.ExitStack() as cleanup:
        def copy(primary, settings=None, standby=True):
            server = cleanup.enter_context(empty_server(installation))
            server.copy_from(primary, settings or {}, standby)
            cleanup.callback(server.log.check)
            return server

        yield copy
