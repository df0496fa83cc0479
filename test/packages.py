"""Installs the source archive, the .deb and a clone, and runs the README's example on each."""

import re
import subprocess
import sys
from pathlib import Path

from harness.database import Database
from harness.installation import REPOSITORY, Installation
from harness.server import temporary_directory, temporary_server


def run(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def install_source(source, root):
    run("make", "--jobs=2", "install", f"DESTDIR={root}", cwd=source)


def install_archive(archive, work, root):
    run("unzip", archive, "-d", work)
    install_source(work / Path(archive).stem, root)


def install_clone(url, work, root):
    run("git", "clone", "--quiet", url, work / "clone")
    install_source(work / "clone", root)


def install_deb(package, _, root):
    run("apt-get", "install", "--simulate", Path(package).resolve())
    run("dpkg-deb", "--extract", package, root)


def run_example(server):
    blocks = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)
    example = next(block for block in blocks if "CREATE LIVE VIEW" in block)
    environment = server.client_environment()
    run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", input=example, text=True, env=environment)
    with Database(server) as db:
        for view in db.value("SELECT array_agg(view::text) FROM live_views.status"):
            db.assert_stored_equals_query(view)
    run(server.installation.program("live-views"), "doctor", env=environment)
    server.log.check()


def main(archive, package):
    for install, source in [(install_deb, package), (install_archive, archive),
                            (install_clone, REPOSITORY.as_uri())]:
        with temporary_directory() as work:
            installation = Installation(work / "installation")
            installation.copy_postgresql()
            install(source, work, installation.root)
            with temporary_server({}, installation) as server:
                run_example(server)
        print(f"{source}: installs, and runs the example", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
