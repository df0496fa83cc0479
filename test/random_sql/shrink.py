"""Reduces a failing scenario to a few lines, by trying simpler ones until time runs out."""

import time
from dataclasses import replace

from .runner import InvalidScenario
from .scenario import CreateView, DropView, as_script


class Shrinker:
    def __init__(self, runner, steps, failure, seconds):
        self._runner = runner
        self._steps = steps
        self._failure = failure
        self._deadline = time.monotonic() + seconds

    def report(self):
        self._drop_other_views()
        size = None
        while size != (size := len(as_script(self._steps))):
            self._drop_steps()
            for index in reversed(range(len(self._steps))):
                if hasattr(self._steps[index], "sql"):
                    self._simplify(index)
        failure = self._failure
        comment = f"{failure.kind} in {failure.view or 'the server'}: {failure.detail}"
        return "\n".join([*(f"-- {line}" for line in comment.splitlines()), as_script(self._steps)])

    def _accept(self, steps):
        if time.monotonic() > self._deadline:
            return False
        try:
            failures = self._runner.run(steps).failures
        except InvalidScenario:
            return False
        for failure in failures:
            if failure.kind == self._failure.kind:
                self._steps, self._failure = steps, failure
                return True
        return False

    def _drop_other_views(self):
        self._accept([step for step in self._steps
                      if not isinstance(step, (CreateView, DropView))
                      or step.name == self._failure.view or step.name.startswith("base")])

    def _drop_steps(self):
        length = len(self._steps) // 2
        while length:
            for end in range(len(self._steps), 0, -length):
                self._accept(self._steps[:max(end - length, 0)] + self._steps[end:])
            length //= 2

    def _simplify(self, index):
        position = 0
        while position < len(nodes := self._steps[index].sql.nodes()):
            step, node = self._steps[index], nodes[position]
            candidates = [node] if node.is_query and isinstance(step, CreateView) else []
            candidates += [step.sql.replace(node, simpler) for simpler in node.simpler]
            if not any(self._accept_sql(index, sql) for sql in candidates):
                position += 1

    def _accept_sql(self, index, sql):
        step = self._steps[index]
        return len(str(sql)) < len(str(step.sql)) and self._accept(
            [*self._steps[:index], replace(step, sql=sql), *self._steps[index + 1:]])
