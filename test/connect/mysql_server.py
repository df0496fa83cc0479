"""A MySQL or MariaDB server in a temporary directory, on a Unix socket."""

import os
import socket
import subprocess
from pathlib import Path

import pymysql

from connect.program import TOOLS
from harness.server import wait_until

PASSWORD = "mysql-s3cret"


class MysqlServer:
    def __init__(self, flavor, directory):
        self.is_mariadb = flavor == "mariadb"
        self.socket = directory / "socket"
        self._log = directory / "log"
        self._process = None
        program = "/usr/sbin/mariadbd" if self.is_mariadb else TOOLS / "mysql/bin/mysqld"
        self._command = [
            program, "--no-defaults", f"--datadir={directory}/data", f"--socket={self.socket}",
            f"--pid-file={directory}/pid", f"--tmpdir={directory}", "--skip-networking",
            "--loose-mysqlx=0", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0",
            "--loose-innodb-log-file-size=16M", "--character-set-server=utf8mb4",
            *["--user=root"] * (os.geteuid() == 0)]
        (directory / "data").mkdir()
        script = "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n"
        for name in ["mysql_system_tables.sql", "mysql_system_tables_data.sql"] * self.is_mariadb:
            script += (Path("/usr/share/mysql") / name).read_text()
        with open(self._log, "w") as log:
            subprocess.run(
                [*self._command, "--bootstrap" if self.is_mariadb else "--initialize-insecure"],
                input=script, text=True, stdout=log, stderr=log, check=True)

    def start(self, *options):
        with open(self._log, "a") as log:
            self._process = subprocess.Popen(
                [*self._command, "--log-bin=binlog", "--binlog-format=ROW", "--server-id=1",
                 *options],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def accepts_connections():
            assert self._process.poll() is None, self._log.read_text()
            try:
                self._connection = self.connect(None)
            except pymysql.OperationalError:
                return False
            return True

        wait_until(accepts_connections, "MySQL to start")

    def start_on_loopback(self, *options):
        """Returns the port."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.start("--skip-networking=0", "--bind-address=127.0.0.1", f"--port={port}", *options)
        return port

    def stop(self, immediately=False):
        if self._process:
            (self._process.kill if immediately else self._process.terminate)()
            self._process.wait()

    def connect(self, database="shop", charset="utf8mb4"):
        return pymysql.connect(unix_socket=str(self.socket), user="root", database=database,
                               charset=charset,
                               autocommit=True, init_command="SET time_zone = '+00:00'")

    def execute(self, *statements):
        """Returns the rows of the last."""
        with self._connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def reset(self):
        """Leaves the database `shop`, and a user with the rights that the manual asks for."""
        self.execute("DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop", "USE shop",
                     "SET sql_mode = ''",
                     f"CREATE USER IF NOT EXISTS replica@localhost IDENTIFIED BY '{PASSWORD}'",
                     "GRANT SELECT, LOCK TABLES ON shop.* TO replica@localhost",
                     "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO replica@localhost")

    def source(self, *arguments):
        return ["source", "mysql", *arguments, "--mysql-socket", self.socket,
                "--mysql-user", "replica"]

    def log_position(self):
        [status] = self.execute(
            "SHOW MASTER STATUS" if self.is_mariadb else "SHOW BINARY LOG STATUS")
        return list(status[:2])
