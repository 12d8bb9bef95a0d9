"""The `walshlearn` command. Commands import the library when they run, so that help is quick."""

import sys
from contextlib import suppress
from typing import Any

import click

from walshlearn.cli.ask import ask_batch
from walshlearn.cli.check import check_model
from walshlearn.cli.explain import explain_oracle
from walshlearn.cli.export import export_netlist
from walshlearn.cli.fit import fit_table
from walshlearn.cli.learn import learn_model
from walshlearn.cli.predict import predict_rows
from walshlearn.cli.report import write_report_page
from walshlearn.cli.reproduce import reproduce_paper
from walshlearn.cli.show import show_model
from walshlearn.cli.tell import tell_results
from walshlearn.utils.errors import InputError

_ERROR_EXIT_CODE = 2
_INTERRUPT_EXIT_CODE = 130


class _CommandGroup(click.Group):
    """Converts expected exceptions to a message and an exit code, with no traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            try:
                return super().invoke(context)
            finally:
                sys.stdout.flush()
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(_ERROR_EXIT_CODE)
        except BrokenPipeError:
            raise
        except OSError as error:
            # The interpreter would flush the same buffer at exit, and fail again.
            with suppress(OSError):
                sys.stdout.close()
            filename = error.filename or "standard output"
            click.echo(f"Error: {filename}: {error.strerror or error}", err=True)
            context.exit(_ERROR_EXIT_CODE)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(_INTERRUPT_EXIT_CODE)


@click.group(
    cls=_CommandGroup,
    commands=[
        ask_batch,
        check_model,
        explain_oracle,
        export_netlist,
        fit_table,
        learn_model,
        predict_rows,
        write_report_page,
        reproduce_paper,
        show_model,
        tell_results,
    ],
)
@click.version_option(package_name="walshlearn")
def main() -> None:
    """Learn a function of n bits by querying it."""
