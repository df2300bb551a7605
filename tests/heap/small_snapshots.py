"""Small `.heapsnapshot` files in the shapes that other producers write."""

import json

V8_TYPES = ["hidden", "array", "string", "object", "code", "closure", "regexp", "number"]
V8_TYPES += ["native", "synthetic", "concatenated string", "sliced string", "symbol", "bigint"]
V8_EDGES = ["context", "element", "property", "internal", "hidden", "shortcut", "weak"]
JULIA_TYPES = ["synthetic", "jl_task_t", "jl_module_t", "jl_array_t", "object", "String"]
JULIA_TYPES += ["jl_sym_t", "jl_datatype_t"]
JULIA_EDGES = ["internal", "element", "hidden", "property", "binding"]


class Builder:
    """Nodes are numbered as they are added. A type is a name, or a number written as it is."""

    def __init__(self, node_types=V8_TYPES, edge_types=V8_EDGES, first_id=1, extra_fields=()):
        self._fields = ["type", "name", "id", "self_size", "edge_count", *extra_fields]
        self.node_types, self.edge_types, self._first_id = node_types, edge_types, first_id
        self.strings, self._nodes, self._edges = [], [], []
        self.root = self.add("synthetic", "", 0)

    def add(self, kind, name, size, holder=None, edge=None):
        """`edge` is the type and the name, or index, of the edge from `holder`."""
        kind = kind if isinstance(kind, int) else self.node_types.index(kind)
        node = len(self._nodes)
        self._nodes.append([kind, self._string(name), self._first_id + 2 * node, size])
        self._edges.append([])
        if holder is not None:
            self.link(holder, edge or ("element", len(self._edges[holder])), node)
        return node

    def link(self, holder, edge, target):
        kind, name = edge
        name = name if isinstance(name, int) else self._string(name)
        self._edges[holder].append([self.edge_types.index(kind), name, len(self._fields) * target])

    def write(self, path, **header):
        meta = {
            "node_fields": self._fields,
            "node_types": [self.node_types, "string", "number", "number", "number"],
            "edge_fields": ["type", "name_or_index", "to_node"],
            "edge_types": [self.edge_types, "string_or_number", "node"],
        }
        counts = {"node_count": len(self._nodes), "edge_count": sum(map(len, self._edges))}
        rows = zip(self._nodes, self._edges, strict=True)
        extra = [0] * (len(self._fields) - 5)
        whole = {
            "snapshot": {"meta": meta} | counts | header,
            "nodes": [number for node, own in rows for number in (*node, len(own), *extra)],
            "edges": [number for own in self._edges for edge in own for number in edge],
            "strings": self.strings,
        }
        path.write_text(json.dumps(whole))
        return path

    def _string(self, text):
        if text not in self.strings:
            self.strings.append(text)
        return self.strings.index(text)


class Hermes(Builder):
    """`self.app` is the global object, and holds a `Session` in `current`."""

    def __init__(self):
        super().__init__()
        roots = self.add("synthetic", "(GC roots)", 0, self.root)
        self.add("synthetic", "(IdentifierTable)", 0, roots)
        self.modules = self.add("synthetic", "(RuntimeModules)", 0, roots)
        registers = self.add("synthetic", "(Registers)", 0, roots)
        for name in ("(InternalProperty0)", "length", "Symbol.iterator"):
            self.add("symbol", name, 4)
        self.add("symbol", "current", 4, self.modules)
        self.app = self.add("object", "Object(Dictionary)", 40, registers)
        self.session = self.add("object", "Session", 900, self.app, ("internal", "directProp0"))
        self.link(self.app, ("property", "current"), self.session)
        self.add("closure", "Session", 48, self.session, ("property", "constructor"))

    def write(self, path):
        return super().write(path, node_count=0, edge_count=0)


class Julia(Builder):
    """As of 1.12, which writes only the low byte of a type. `self.main` is the module `Main`."""

    def __init__(self, *own_types):
        types = [*JULIA_TYPES, *own_types]
        super().__init__(types, JULIA_EDGES, first_id=140_708_988_043_280)
        roots = self.add("synthetic", "GC roots", 0, self.root, ("internal", "GC roots"))
        self.main = self.add("jl_module_t", "Main", 400, roots, ("internal", "main_module"))

    def add(self, kind, *rest):
        return super().add(self.node_types.index(kind) % 256, *rest)
