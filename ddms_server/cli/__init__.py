"""The `ddms` command. Modules here import the heavy parts inside the commands that need them."""

from typing import Any

import click

from ddms_server.cli.commands import SECTIONS, Commands, load
from ddms_server.cli.render import output
from ddms_server.model.advice import with_usable_examples
from ddms_server.model.errors import DdmsError, InvalidRequest
from ddms_server.model.versions import VERSION
from ddms_server.system import shortage


class _Ddms(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        output.spell_out_what_cannot_be_encoded()
        # On Windows, click would rewrite the * and $$ of queries, class names and commands.
        return super().main(*arguments, windows_expand_args=False, **options)

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where expected errors become a message and an exit status."""
        try:
            return super().invoke(ctx)
        except DdmsError as error:
            output.say(f"ddms: {error}")
            ctx.exit(2 if isinstance(error, InvalidRequest) else 1)
        except BrokenPipeError:
            raise  # click ends quietly
        except Exception as error:
            if shortage.is_out_of_memory(error):
                error.__traceback__ = None  # its frames hold the memory
                output.say(f"ddms: {shortage.advice()}")
            elif isinstance(error, OSError):
                output.say(f"ddms: {error}")
            else:
                raise
            ctx.exit(1)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.help = self.help and with_usable_examples(self.help)
        super().format_help_text(ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, places in SECTIONS.items():
            commands = map(load, places)
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(70)) for c in commands])


@click.group(
    "ddms",
    cls=_Ddms,
    commands=Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION)
def main() -> None:
    """Find what holds the memory of Android, JVM, Python, JavaScript and native programs.

    \b
      ddms demo                  see it all work on a small leak
      ddms leaks pid:N -- CMD    see whether a program leaks
      ddms serve --detach        start the daemon
      ddms ps                    see who is connected
      ddms dump NAME -o a.hprof  take a dump
      ddms analyze a.hprof       see what holds the memory
    """
