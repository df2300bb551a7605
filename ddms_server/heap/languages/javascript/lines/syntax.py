"""A script's syntax tree. Importing this loads the parser, so import it only when it is needed.

The parser is tree-sitter, which reads TypeScript too, and a part of a bundle without the rest.
"""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Range

from ddms_server.heap.languages.javascript.lines.script_text import ScriptText

FUNCTIONS = frozenset(
    {"function_declaration", "function_expression", "arrow_function", "method_definition"}
    | {"generator_function_declaration", "generator_function"}
)
CLASSES = frozenset({"class_declaration", "abstract_class_declaration", "class"})


class Syntax:
    """The tree of a script, or of the part from `start` to `end`. A megabyte takes 0.2 s.

    A node's `start_byte` and `end_byte` are offsets in the script's text, since the parser is given
    one byte for each UTF-16 unit. A node's own `text` has `_` for whatever is not ASCII,
    and its rows and columns are not the script's.
    """

    def __init__(self, script: ScriptText, start: int = 0, end: int | None = None) -> None:
        self.script, self.start = script, start
        self.end = len(script.text) if end is None else min(end, len(script.text))
        part = Range((0, 0), (0, self.end - start), start, self.end)
        parser = Parser(_grammar(script.is_typescript), included_ranges=[part])
        self.root = parser.parse(script.as_ascii).root_node

    def text(self, node: Node) -> str:
        """Return a node's source."""
        return self.script.text[node.start_byte : node.end_byte]

    def node_at(self, offset: int) -> Node:
        """Return the smallest node that has the character at an offset."""
        return self.root.descendant_for_byte_range(offset, offset + 1) or self.root

    def function_at(self, offset: int) -> Node | None:
        """Return the function or the class that V8 places at an offset."""
        upwards = lineage(self.node_at(offset))
        return next((each for each in upwards if each.type in FUNCTIONS | CLASSES), None)

    def words(self, word: str, within: Node | None = None) -> Iterator[Node]:
        """Yield the names, keywords and strings' contents that are spelt like the word."""
        start, end = within.byte_range if within else (self.start, self.end)
        for found in mentions_of(word).finditer(self.script.text, start, end):
            node = self.root.descendant_for_byte_range(*found.span())
            if node and node.byte_range == found.span():
                yield node


def mentions_of(word: str) -> re.Pattern[str]:
    """Return a pattern for a whole word. It begins with the word, which makes searching quick."""
    literal = re.escape(word)
    return re.compile(rf"{literal}(?<![\w$]{literal})(?![\w$])")


def lineage(node: Node | None) -> Iterator[Node]:
    """Yield a node, and then each node round it."""
    while node:
        yield node
        node = node.parent


@cache
def _grammar(is_typescript: bool) -> Language:
    if is_typescript:
        return Language(tree_sitter_typescript.language_typescript())
    return Language(tree_sitter_javascript.language())
