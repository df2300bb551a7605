"""Splitting source into statements, and parsing each even if our Python is too old for it."""

import ast

import pytest

from ddms_server.heap.languages.python.lines.outline import Source


def source_of(text):
    return Source(text, file="shop.py", path="shop.py")


@pytest.mark.parametrize(
    "line",
    [
        "def keep[T: (int, str)](item: T): kept.append(item)",
        'kept.append(f"{row["name"]}")',
        'kept.append(t"{name}")',
        "elif kept.append(1):  # why",
        r"kept.append('\d')",
    ],
)
def test_a_statement_is_parsed_beside_any_other(line):
    source = source_of(f"type Rows[T] = list[T]\nif not Python ?:\n    {line}\n")
    [statement] = source.mentioning("kept")
    [call] = (node for node in statement.nodes if isinstance(node, ast.Call))
    assert (ast.unparse(call.func), statement.line_of(call)) == ("kept.append", 3)


def test_literals_and_comments_do_not_end_a_scope():
    text = (
        'class Shop:\n\t@cache\n\tdef sell(self):\n\t\tx = """(\ndef no():\n"""\n# )\n\t\ty = 1\nz'
    )
    names = [source_of(text).scope_at(line).qualified_name for line in (1, 2, 5, 8, 9)]
    assert names == ["Shop", "Shop.sell", "Shop.sell", "Shop.sell", "<module>"]
