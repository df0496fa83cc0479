import pytest

from connect.kafka_cluster import Cluster, Registry
from connect.mysql_server import PASSWORD, MysqlServer
from connect.program import TOOLS, Program


@pytest.fixture
def program(cli, db, tmp_path_factory):
    running = Program(cli, db, tmp_path_factory.mktemp("log"))
    yield running
    running.stop_all()


@pytest.fixture
def kafka():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def registry():
    with Registry() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session", params=["mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def mysql_server(request, tmp_path_factory):
    if request.param == "mysql" and not (TOOLS / "mysql").exists():
        pytest.skip("`make test-connectors-all` installs MySQL")
    server = MysqlServer(request.param, tmp_path_factory.mktemp(request.param))
    try:
        server.start()
        yield server
    finally:
        server.stop(immediately=True)


@pytest.fixture
def mysql(mysql_server, program):
    mysql_server.reset()
    program.environment["MYSQL_PWD"] = PASSWORD
    return mysql_server
