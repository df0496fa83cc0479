"""A private copy of a PostgreSQL installation, with the extension installed into it."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

_NOT_NEEDED = shutil.ignore_patterns("bitcode", "man", "doc", "terminfo", "*.a", "live_views*",
                                     "live-views*")


class Installation:
    """PostgreSQL finds its files relative to its programs, so a copy works under any root."""

    def __init__(self, root: Path, pg_config: str | None = None) -> None:
        self.root = root
        self.pg_config = pg_config or os.environ.get("PG_CONFIG") or "pg_config"
        self._bindir = self._staged(self._directory("--bindir"))

    def stage(self) -> None:
        self.copy_postgresql()
        self.install_extension()

    def copy_postgresql(self) -> None:
        prefix = self._directory("--bindir").parent
        if (prefix / "conda-meta").is_dir():  # Its programs have their paths written into them.
            subprocess.run(["micromamba", "create", "--yes", "--quiet", "--offline",
                            "--prefix", self._staged(prefix), "--clone", prefix], check=True)
            return
        directories = {self._directory(name) for name in ("--bindir", "--pkglibdir", "--sharedir")}
        # A relocatable build keeps the libraries that its programs need beside them.
        if (prefix / "lib").is_dir() and prefix != Path("/usr"):
            directories.add(prefix / "lib")
        for source in directories:
            if not directories.intersection(source.parents):
                shutil.copytree(source, self._staged(source), symlinks=True, ignore=_NOT_NEEDED)

    def install_extension(self, source: Path = REPOSITORY) -> None:
        """Builds the extension if it is out of date, and installs it."""
        self._make(source, "install", "WITH_CLI=no")

    def install_cli(self) -> Path:
        """The same for the live-views program. Returns its path."""
        self._make(REPOSITORY, "install-cli")
        return self.program("live-views")

    def _make(self, source: Path, *arguments: str) -> None:
        # The job server's descriptors are not inherited, but variables set for make should be.
        flags = [flag for flag in os.environ.get("MAKEFLAGS", "").split(" ")
                 if not flag.startswith(("-j", "--jobserver"))]
        # Without a make above it, this builds as the development targets do.
        environment = {"WERROR": "yes", **os.environ, "MAKEFLAGS": " ".join(flags)}
        with open(source / "Makefile") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Tests in other processes build in the same folder.
            subprocess.run(
                ["make", "--silent", "--no-print-directory", f"-j{os.cpu_count()}", *arguments,
                 f"DESTDIR={self.root}", f"PG_CONFIG={self.pg_config}"],
                cwd=source, env=environment, check=True)
        subprocess.run(["chmod", "-R", "a+rX", self.root], check=True)

    def sanitizer_starter(self) -> Path:
        """A library that starts AddressSanitizer before any other runs. Debian's server links one
        that would start it inside gettext, whose lock is then never free again."""
        library = self.root / "start_sanitizer.so"
        if not library.exists():
            subprocess.run(["g++", "-shared", "-fPIC", "-fsanitize=address", "-Wl,-z,initfirst",
                            "-xc++", "-", "-o", library], input=b"int unused;", check=True)
            library.chmod(0o755)
        return library

    def program(self, name: str) -> Path:
        return self._bindir / name

    def _directory(self, option: str) -> Path:
        return Path(subprocess.check_output([self.pg_config, option], text=True).strip())

    def _staged(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)
