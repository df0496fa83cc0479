"""What needs servers on TCP: TLS, and replicas."""

import subprocess

import pytest

from connect.mysql_server import PASSWORD, MysqlServer
from harness.server import wait_until


@pytest.fixture
def new_server(mysql_server, tmp_path_factory):
    servers = []

    def create():
        flavor = "mariadb" if mysql_server.is_mariadb else "mysql"
        servers.append(MysqlServer(flavor, tmp_path_factory.mktemp(flavor)))
        return servers[-1]

    yield create
    for server in servers:
        server.stop(immediately=True)


def make_certificate(path, host):
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
         "-subj", f"/CN={host}", "-addext", f"subjectAltName=DNS:{host}",
         "-keyout", f"{path}.key", "-out", path], check=True, capture_output=True)
    return path


def test_tls_is_as_the_option_file_says_or_there_is_no_connection(program, new_server, tmp_path):
    ours = make_certificate(tmp_path / "ours.pem", "localhost")
    other = make_certificate(tmp_path / "other.pem", "localhost")
    server = new_server()
    (tmp_path / "included.cnf").write_text("[client]\nloose_ssl_mode = 'required' # always\n")

    def arguments(options, host="127.0.0.1"):
        (tmp_path / "my.cnf").write_text(
            f"\ufeff[client]\r\nuser=replica # ours\r\npassword='{PASSWORD}'\rprotocol=1\r"
            f"{options}\n")
        return ["source", "mysql", "shop.t", "--once", "--mysql-config", tmp_path / "my.cnf",
                "--mysql-host", host, "--mysql-port", port]

    encrypting = ["ssl-mode=REQUIRED", "ssl", f"!include {tmp_path}/included.cnf",
                  f"!includedir {tmp_path}/included", f"ssl-mode=VERIFY_CA\nssl-ca={ours}",
                  f"ssl-ca={ours}"]
    (tmp_path / "included").mkdir()
    (tmp_path / "included/a.cnf").write_text("[client]\nssl-mode=REQUIRED\n")
    verifying = [f"{switch}\nssl-ca={ours}" for switch in [
        "ssl-mode=VERIFY_IDENTITY", "ssl-verify-server-cert", "ssl_verify_server_cert = ON"]]

    port = server.start_on_loopback(f"--ssl-cert={ours}", f"--ssl-key={ours}.key")
    server.reset()
    server.execute("CREATE TABLE t (id int PRIMARY KEY)",
                   "ALTER USER replica@localhost REQUIRE SSL")
    assert "MySQL" in program.fails(*arguments(f"ssl-mode=DISABLED\nssl-ca={ours}"))
    for options in [*encrypting, "ssl-mode=PREFERRED"]:
        program.succeeds(*arguments(options))
    for options in verifying:
        program.succeeds(*arguments(options, "localhost"))
        assert "certificate" in program.fails(*arguments(options)), options
    assert "certificate" in program.fails(*arguments(f"ssl-mode=VERIFY_CA\nssl-ca={other}"))
    assert "line 5" in program.fails(*arguments("ssl-mode=REQUIRE"), status=2)
    assert "needs ssl-ca" in program.fails(*arguments("ssl-mode=VERIFY_CA"), status=2)

    server.execute("ALTER USER replica@localhost REQUIRE NONE")
    server.stop()
    port = server.start_on_loopback("--skip-ssl" if server.is_mariadb else "--tls-version=")
    for options in encrypting + verifying:
        assert "SSL is required" in program.fails(*arguments(options, "localhost")), options
    program.succeeds(*arguments("ssl-mode=PREFERRED"))


def test_a_replica_must_log_what_it_applies(db, program, new_server):
    primary, replica = new_server(), new_server()
    port = primary.start_on_loopback("--server-id=2")
    primary.reset()
    setting = "log_slave_updates" if replica.is_mariadb else "log_replica_updates"
    replica.start(f"--{setting}=OFF")
    replica.reset()
    for server in (primary, replica):
        server.execute("CREATE TABLE t (id int PRIMARY KEY)")
    program.environment["MYSQL_PWD"] = PASSWORD
    source = program.start(*replica.source("shop.t"))
    program.wait_for_state("running")

    file, position = primary.log_position()
    change = ("CHANGE MASTER TO {0}" if replica.is_mariadb
              else "CHANGE REPLICATION SOURCE TO GET_SOURCE_PUBLIC_KEY = 1, {0}")
    settings = {"HOST": "127.0.0.1", "PORT": port, "USER": "replica", "PASSWORD": PASSWORD,
                "LOG_FILE": file, "LOG_POS": position}
    prefix = "MASTER" if replica.is_mariadb else "SOURCE"
    replica.execute(
        change.format(", ".join(f"{prefix}_{name} = {it!r}" for name, it in settings.items())),
        "START REPLICA")
    primary.execute("INSERT INTO t VALUES (1)")
    wait_until(lambda: replica.execute("SELECT * FROM t"), "the replica")
    assert source.wait(60) == 1 and setting in program.log()
    assert setting in program.fails(*replica.source("shop.t"))

    replica.stop()
    replica.start(f"--{setting}=ON")
    program.start(*replica.source("shop.t"))
    primary.execute("INSERT INTO t VALUES (2)")
    program.wait_for_rows("TABLE t ORDER BY 1", [(1,), (2,)])
