"""The manual names only commands and options that exist, and its links lead somewhere."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

from ddms_server.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The options that the changelog says are gone. No other page may name them.
GONE = {"--risk-deadlock"}

COMMENT = re.compile(r"\s# .*")
# A call's words end with its line, or where the shell starts another command.
CALL = re.compile(r"(?<![\w=.-])ddms (?=([^\n&|;)`]+))")
WORD = re.compile(r"""'[^']*'|"[^"]*"|[^\s\[\]]+""")


def tokens(page: Path) -> list[Token]:
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def calls(page: Path) -> Iterator[list[str]]:
    """Yield the words after each `ddms` in the page's code blocks and spans."""
    for token in tokens(page):
        if token.type in ("fence", "code_block", "code_inline"):
            code = COMMENT.sub("", "\n" + token.content).replace("\\\n", " ")
            for call in CALL.findall(code):
                yield WORD.findall(call)


def unknown_words(words: list[str], command: click.Command = main) -> list[str]:
    """Return the command or the options among the words that the parser does not have."""
    context = click.Context(command, **{**main.context_settings, **command.context_settings})
    options = {
        name: option
        for option in command.get_params(context)
        if isinstance(option, click.Option)
        for name in option.opts + option.secondary_opts
    }
    unknown, rest = [], iter(words)
    for word in rest:
        name, has_value, _ = word.partition("=")
        if word == "--":
            break
        if name in options:
            if not (options[name].is_flag or has_value):
                next(rest, None)
        elif re.match(r"--?[a-z]", word):
            unknown.append(name)
        elif command is main and word.islower():  # COMMAND stands for any
            return unknown_words([*rest], main.commands[word]) if word in main.commands else [word]
        elif not context.allow_interspersed_args:
            break  # the rest is another program's
    return unknown


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives the page's headings."""
    found = tokens(page)
    titles = (found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link: str, page: Path) -> bool:
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / unquote(address.path) if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


def test_the_table_of_commands_has_exactly_the_parsers():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    table = page.partition("| Commands |")[2].partition("\n\n")[0]
    first_column = " ".join(re.findall(r"^\|(.+?)\|", table, re.MULTILINE))
    assert sorted(re.findall(r"`(.+?)`", first_column)) == sorted(main.commands)


@each_page
def test_each_command_and_option_exists(page):
    unknown = {word for words in calls(page) for word in unknown_words(words)}
    assert unknown <= (GONE if page.name == "changelog.md" else set())


@each_page
def test_each_link_resolves(page):
    links = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    assert [link for link in links if link and not resolves(link, page)] == []


def test_mistakes_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `ddms run`\n"
        "`ddms dumpp` and `ddms leaks\n1 --wrong -- curl --silent`\n"
        "```sh\n"
        "A=b ddms run --name x --bad app.py --port 1 && ddms ps \\\n  --worse  # --note\n"
        "```\n"
    )
    unknown = [word for words in calls(page) for word in unknown_words(words)]
    assert unknown == ["dumpp", "--wrong", "--bad", "--worse"]
    links = ["#a-ddms-run", "page.md#b", "other.md"]
    assert [resolves(link, page) for link in links] == [True, False, False]
