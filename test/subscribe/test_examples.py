"""The loops of docs/subscriptions.md, as they are printed, through PgBouncer."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.server import PORT, SUPERUSER, wait_until

from .follower import order
from .programs import running

MANUAL = Path(__file__).parents[2] / "docs" / "subscriptions.md"
NODE_PACKAGES = Path.home() / ".cache" / "live_views" / "node"


def example(language):
    [code] = re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return code


@pytest.fixture
def pooled(shop):
    """The environment of a client whose statements go to any of the pool's sessions."""
    directory = shop.server.make_directory(f"pool_{shop.name}")
    (directory / "users").write_text(f'"{SUPERUSER}" ""\n')
    (directory / "pool.ini").write_text(
        f"[databases]\n* = host={shop.server.directory} port={PORT}\n[pgbouncer]\n"
        f"unix_socket_dir = {directory}\nlisten_port = {PORT}\nauth_type = trust\n"
        f"auth_file = {directory}/users\npool_mode = transaction\n"
        "server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n")
    account = ["--user", directory.owner()] if os.geteuid() == 0 else []
    environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    with running(["pgbouncer", "--quiet", *account, directory / "pool.ini"], environment):
        wait_until((directory / f".s.PGSQL.{PORT}").exists, "PgBouncer to listen")
        yield {**shop.server.client_environment(shop.name), "PGHOST": str(directory)}


def assert_follows(db, command, environment, parse):
    def shows_view(lines):
        rows = sorted((row["region"], row["total"]) for row in parse(lines[-1])) if lines else None
        return rows == sorted(db.rows("TABLE revenue"))

    with running(command, environment) as output:
        output.until(shows_view)
        # Drivers may prepare a statement after a few runs.
        for region in "ABCDEFGA":
            order(db, region)
            output.until(shows_view)
        db.execute("DELETE FROM orders WHERE region > 'B'")
        output.until(shows_view)


def test_the_python_loop(shop, pooled):
    assert_follows(shop, [sys.executable, "-c", example("python")], pooled,
                   lambda line: map(json.loads, re.findall("{.*?}", line)))


def test_the_javascript_loop(shop, pooled):
    if not (NODE_PACKAGES / "node_modules" / "pg").exists():
        subprocess.run(["npm", "install", "--prefix", NODE_PACKAGES, "--ignore-scripts",
                        "--no-audit", "--no-fund", "pg@8"], check=True)
    environment = {**pooled, "NODE_PATH": str(NODE_PACKAGES / "node_modules")}
    assert_follows(shop, ["node", "-e", example("js")], environment, json.loads)
