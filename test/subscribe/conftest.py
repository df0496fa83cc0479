import pytest

from harness.database import temporary_database
from harness.server import TEST_SETTINGS, temporary_server

from .follower import open_shop


@pytest.fixture
def shop(db):
    return open_shop(db)


@pytest.fixture
def role(db):
    """A role with no privileges, which is dropped afterwards."""
    db.execute("CREATE ROLE clerk LOGIN")
    yield "clerk"
    db.execute("ROLLBACK; RESET ROLE" if db.connection.info.transaction_status else "RESET ROLE")
    db.execute("DROP OWNED BY clerk; DROP ROLE clerk")


@pytest.fixture(scope="session")
def forgetful_server(installation):
    settings = {**TEST_SETTINGS, "statement_timeout": "120s", "live_views.log_retention": "1s",
                "live_views.max_log_size": "256kB"}
    with temporary_server(settings, installation) as server:
        yield server


@pytest.fixture
def forgetful_shop(forgetful_server):
    """On a server that keeps changes for a second, and 256 kB of them."""
    with temporary_database(forgetful_server) as db:
        yield open_shop(db)
    forgetful_server.log.check()
