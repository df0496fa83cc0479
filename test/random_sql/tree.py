"""SQL text as a tree whose nodes know their simpler forms, so that a failure can be shrunk."""

import itertools


class Sql:
    """A node may occur in several places, as a grouping key does, and is replaced in all."""

    def __init__(self, *parts, simpler=(), is_query=False):
        self.parts = parts
        self.simpler = simpler
        self.is_query = is_query
        self._text = "".join(map(str, parts))

    def __str__(self):
        return self._text

    def nodes(self):
        """Outermost first."""
        found = [self]
        for node in found:
            found += (part for part in node.parts if isinstance(part, Sql))
        return list(dict.fromkeys(found))

    def replace(self, old, new):
        replaced = {old: new}

        def visit(node):
            if not isinstance(node, Sql):
                return node
            if node not in replaced:
                parts, simpler = tuple(map(visit, node.parts)), tuple(map(visit, node.simpler))
                unchanged = parts == node.parts and simpler == tuple(node.simpler)
                replaced[node] = node if unchanged else Sql(*parts, simpler=simpler,
                                                            is_query=node.is_query)
            return replaced[node]

        return visit(self)


def optional(*parts):
    return Sql(*parts, simpler=[""])


def joined(items, separator=", "):
    return Sql(*list(itertools.chain(*((separator, item) for item in items)))[1:])


def droppable(items, separator=", "):
    """A list from which any item may be dropped, so long as one stays."""
    if len(items) == 1:
        return Sql(items[0])
    first, rest = Sql(items[0]), droppable(items[1:], separator)
    return Sql(first, separator, rest, simpler=[first, rest])
