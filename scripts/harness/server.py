"""A PostgreSQL server in a temporary directory, reachable only through a private Unix socket."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from harness.installation import Installation
from harness.server_log import LINE_PREFIX, ServerLog

Settings = Mapping[str, object]

SUPERUSER = "postgres"
PORT = 5432  # Only names the socket file, so servers never compete for it.

# A setting given as None is left at PostgreSQL's default.
REQUIRED_SETTINGS: Settings = {
    "shared_preload_libraries": "live_views",
    "wal_level": "logical",
    "output_plugin_libraries": "pgoutput, test_decoding, live_views",
}

TEST_SETTINGS: Settings = {
    "fsync": "off",
    "jit": "off",
    "max_worker_processes": 32,
    "max_replication_slots": 16,
    "max_prepared_transactions": 8,
}

SANITIZED = "SERVER_PRELOAD" in os.environ
# How long to wait before calling it a hang. Sanitized code can be thirty times slower.
PATIENCE_SECONDS = 900 if SANITIZED else 60
PATIENCE = f"{PATIENCE_SECONDS}s"


def wait_until(condition: Callable[[], object], what: str,
               seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def private_memory(pid: int, field: str = "RssAnon") -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return int(status[field].split()[0]) * 1024


def _is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def _environment_without_libpq() -> dict[str, str]:
    return {name: value for name, value in os.environ.items()
            if not name.startswith("PG") or name == "PG_CONFIG"}


class Server:
    def __init__(self, installation: Installation, directory: Path) -> None:
        self.installation = installation
        self.directory = directory
        self.data = directory / "data"
        self.log = ServerLog(directory / "server.log")
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def initialize(self, settings: Settings) -> None:
        self.make_directory()
        self.run("initdb", f"--pgdata={self.data}", f"--username={SUPERUSER}", "--auth=trust",
                 "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        self.configure({"listen_addresses": "", "unix_socket_directories": self.directory,
                        "port": PORT, "log_line_prefix": LINE_PREFIX, "timezone": "UTC",
                        **REQUIRED_SETTINGS, **settings})

    def copy_from(self, primary: "Server", settings: Settings, standby: bool) -> None:
        """Takes a base backup, in place of initializing."""
        self.make_directory()
        self.run("pg_basebackup", f"--pgdata={self.data}", f"--dbname={primary.conninfo()}",
                 "--checkpoint=fast", "--no-sync", *(["--write-recovery-conf"] if standby else []))
        self.configure({"unix_socket_directories": self.directory, **settings})

    def make_directory(self, name: str = "") -> Path:
        """Whoever reaches the socket is trusted, so only the server's account may enter."""
        directory = self.directory / name
        directory.mkdir(mode=0o700)
        if self._account:
            os.chown(directory, self._account.pw_uid, self._account.pw_gid)
        return directory

    def run(self, program: str, *arguments: str) -> None:
        """Runs one of PostgreSQL's programs under the server's account, while the server is off."""
        if self._spawn(program, *arguments).wait() != 0:
            raise RuntimeError(f"{program} failed:\n{self.log.text()}")
        self.log.clear()

    def configure(self, settings: Settings) -> None:
        """Adds settings, which take effect at the next start."""
        known = subprocess.check_output(
            [self.installation.program("postgres"), "--describe-config"], text=True)
        with open(self.data / "postgresql.conf", "a") as configuration:
            for name, value in settings.items():
                if value is not None and (name != "output_plugin_libraries" or name in known):
                    quoted = str(value).replace("'", "''")
                    print(f"{name} = '{quoted}'", file=configuration)

    def start(self) -> None:
        self._process = self._spawn("postgres", "-D", str(self.data))
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        def accepts_connections() -> bool:
            if self._process and self._process.poll() is not None:
                raise RuntimeError(f"the server stopped:\n{self.log.text()[-4000:]}")
            try:
                self.connect().close()
            except psycopg.OperationalError:
                return False
            return True

        wait_until(accepts_connections, "the server to accept connections")

    def stop(self, immediately: bool = False) -> None:
        if pid := self._postmaster():
            os.kill(pid, signal.SIGQUIT if immediately else signal.SIGINT)
            self._await_exit([pid])
        elif self._process:  # It may hang before it has written its file.
            self._process.kill()
            self._await_exit([])

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill(self) -> None:
        """Ends every process of the server with SIGKILL."""
        postmaster = self._postmaster()
        if postmaster is None:
            raise RuntimeError("the server is not running")
        os.kill(postmaster, signal.SIGSTOP)  # So that it starts no more of them.
        children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(postmaster)],
                                  capture_output=True, text=True).stdout
        pids = [postmaster, *map(int, children.split())]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._await_exit(pids)

    def limit(self, pid: int, resource: str, size: int | str) -> None:
        """Sets a soft limit on one of the server's processes, with a name that prlimit knows."""
        if self._spawn("/usr/bin/prlimit", f"--pid={pid}", f"--{resource}={size}:").wait() != 0:
            raise RuntimeError(f"prlimit failed:\n{self.log.text()[-500:]}")

    def conninfo(self, database: str = "postgres") -> str:
        return make_conninfo(host=str(self.directory), hostaddr="", port=PORT, user=SUPERUSER,
                             dbname=database)

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.conninfo(database), autocommit=True, prepare_threshold=None)

    def client_environment(self, database: str = "postgres") -> dict[str, str]:
        """The environment in which psql, pgbench and their like reach this server."""
        return {**_environment_without_libpq(), "PGHOST": str(self.directory),
                "PGPORT": str(PORT), "PGUSER": SUPERUSER, "PGDATABASE": database,
                "PATH": f"{self.installation.program('')}{os.pathsep}{os.environ['PATH']}"}

    def _spawn(self, program: str, *arguments: str) -> "subprocess.Popen[bytes]":
        account = self._account
        environment = _environment_without_libpq()
        # A sanitizer's runtime must be loaded before the extension that was built with it.
        if program == "postgres" and SANITIZED:
            environment["LD_PRELOAD"] = (f"{environment['SERVER_PRELOAD']}"
                                         f" {self.installation.sanitizer_starter()}")
        with open(self.log.path, "ab") as log:
            return subprocess.Popen(
                [self.installation.program(program), *arguments], cwd=self.directory,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
                env=environment, user=account.pw_uid if account else None,
                group=account.pw_gid if account else None, extra_groups=[] if account else None)

    def _postmaster(self) -> int | None:
        try:
            pid = int((self.data / "postmaster.pid").read_text().partition("\n")[0])
            # A killed server leaves its file behind, and its number may have been used again.
            arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except (FileNotFoundError, ProcessLookupError, ValueError):
            return None
        return pid if bytes(self.data) in arguments else None

    def _await_exit(self, pids: list[int]) -> None:
        wait_until(lambda: not any(map(_is_running, pids)), "the server to stop")
        if self._process:
            self._process.wait()
            self._process = None


def make_temporary_directory() -> Path:
    """A directory that the server's account can pass through, unlike the checkout."""
    directory = Path(tempfile.mkdtemp(prefix="live_views-"))
    directory.chmod(0o711)
    return directory


@contextlib.contextmanager
def temporary_directory() -> Iterator[Path]:
    directory = make_temporary_directory()
    try:
        yield directory
    finally:
        shutil.rmtree(directory)


@contextlib.contextmanager
def temporary_installation(pg_config: str | None = None) -> Iterator[Installation]:
    # By default these signals would end the program without stopping its servers.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with temporary_directory() as directory:
        installation = Installation(directory / "installation", pg_config)
        installation.stage()
        yield installation


@contextlib.contextmanager
def empty_server(installation: Installation) -> Iterator[Server]:
    """A server with no data directory yet."""
    with temporary_directory() as directory:
        server = Server(installation, directory / "server")
        try:
            yield server
        finally:
            server.stop(immediately=True)
            server.log.check_for_faults()


@contextlib.contextmanager
def temporary_server(settings: Settings,
                     installation: Installation | None = None) -> Iterator[Server]:
    with contextlib.ExitStack() as cleanup:
        installation = installation or cleanup.enter_context(temporary_installation())
        server = cleanup.enter_context(empty_server(installation))
        server.initialize(settings)
        server.start()
        yield server
