"""Client programs that run beside a test: through a pipe, or in a terminal."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from harness.server import wait_until


class Output:
    def __init__(self, process, path):
        self.process = process
        self._path = path

    def lines(self):
        return self._path.read_text().split("\n")[:-1]

    def until(self, condition):
        def holds():
            has_exited = self.process.poll() is not None
            if condition(self.lines()):
                return True
            assert not has_exited, self.lines()[-5:]

        wait_until(holds, "the program's output")


@contextlib.contextmanager
def running(command, environment):
    with tempfile.NamedTemporaryFile() as output:
        with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL,
                              stdout=output) as process:
            try:
                yield Output(process, Path(output.name))
            finally:
                process.kill()


class Terminal:
    """A window of a private tmux server."""

    def __init__(self, socket, environment):
        self._socket = socket
        self._environment = {**environment, "LC_ALL": "C.UTF-8"}

    def tmux(self, *arguments):
        return subprocess.check_output(["tmux", "-S", self._socket, "-f", "/dev/null", *arguments],
                                       env=self._environment, text=True)

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def until(self, text):
        try:
            wait_until(lambda: text in "\n".join(self.lines()), text, 30)
        except TimeoutError as error:
            raise AssertionError("\n".join([str(error), *self.lines()])) from None
        return self.lines()

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", str(columns), "-y", str(lines))


@contextlib.contextmanager
def terminal(command, environment, columns=80, lines=12):
    with tempfile.TemporaryDirectory() as directory:
        window = Terminal(f"{directory}/socket", environment)
        window.tmux("new-session", "-d", "-x", str(columns), "-y", str(lines),
                    f'{command}; echo "exit code $?"; stty; cat')
        try:
            yield window
        finally:
            window.tmux("kill-server")
