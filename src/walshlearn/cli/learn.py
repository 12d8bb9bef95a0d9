"""The `learn` command."""

import json
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.continuation import (
    continuation_options,
    has_one_real_output,
    print_unchanged_output_hint,
    read_example_rows,
)
from walshlearn.cli.destinations import (
    FileKind,
    find_unused_path,
    force_option,
    validate_destination,
)
from walshlearn.cli.journals import journal_options, prepare_default_journal
from walshlearn.cli.options import (
    FILE_PATH,
    create_list_option,
    drop_unset_options,
    json_option,
    names_option,
    output_option,
    run_options,
)
from walshlearn.cli.oracle_options import (
    get_source_paths,
    levels_option,
    open_oracle,
    oracle_options,
    top_option,
)
from walshlearn.cli.printing import print_saved_model
from walshlearn.utils.errors import BoxError, FormatError
from walshlearn.utils.formatting import escape_unprintable, format_list

if TYPE_CHECKING:
    from walshlearn.model.model import Model


@click.command("learn")
@oracle_options
@top_option
@levels_option
@output_option
@click.option("--theta", type=float, help="Find every coefficient at least this large.")
@click.option("--epsilon", type=float, help="Set theta for this squared error; see --l1, --leaves.")
@click.option("--l1", type=float, help="A bound on the sum of the coefficients' sizes.")
@click.option("--leaves", type=int, help="The box is a decision tree with this many leaves.")
@click.option("--delta", type=float, help="Probability of missing one.  [default: 0.01]")
@run_options
@continuation_options
@click.option(
    "--query-cost",
    type=click.Choice(["low", "high"]),
    help="low: a fast simulator, queried like a circuit file, with no default journal.  "
    "[default: low for a circuit file, else high]",
)
@names_option
@create_list_option("--output-names", "The outputs' names.")
@journal_options
@click.option("--kind", type=click.Choice(["boolean", "real"]), help="The kind of outputs.")
@click.option("--method", type=click.Choice(["auto", "prefix"]), help="prefix: the paper's search.")
@click.option("--m1", type=int, help="prefix: suffixes in a test.  [default: 100]")
@click.option("--m2", type=int, help="prefix: samples for each suffix.  [default: 5/theta^2]")
@click.option("--cutoff", type=float, help="prefix: the weight to pass.  [default: theta^2/2]")
@click.option("--retries", type=int, help="prefix: new tests where weights disagree.  [default: 1]")
@click.option(
    "--estimator", type=click.Choice(["square", "pair"]), help="prefix: pair is unbiased."
)
@click.option("--special-cases/--no-special-cases", default=None, help="prefix: exact short sums.")
@click.option("--share-queries/--no-share-queries", default=None, help="prefix: within a depth.")
@click.option(
    "--trace", type=FILE_PATH, metavar="FILE", help="prefix: write every node as JSON lines."
)
@click.option(
    "--fill-batches/--no-fill-batches",
    default=True,
    help="--no-fill-batches: --batch-size is only a maximum.",
)
@click.option("--refine/--no-refine", default=True, help="--no-refine: the spectrum alone.")
@click.option(
    "--max-gates", type=click.IntRange(0), metavar="N", help="Limit on the export's AND gates."
)
@force_option
@json_option
def learn_model(
    output_path: Path,
    input_count: int | None,
    no_journal: bool,
    force: bool,
    as_json: bool,
    **parameters: Any,
) -> None:
    """Learn BOX by querying it, and save the model.

    BOX is a circuit file (.aig, .aag, .blif, .bench, .pla, .v, .sv), a table of every input
    (.csv, .tsv, .xlsx), or file.py:function for a function from a bool array of shape (m, N) to m
    outputs. --command and --serial take its place.

    \b
      walshlearn learn controller.blif -o model.json
      walshlearn learn plant.py:alarm --inputs 40 --budget 1e5 -o model.json
      walshlearn learn encoder.py:seconds --levels levels.json --budget 500 -o model.json
      walshlearn learn --command ./board --inputs 40 --forbid x3=1,x4=1 -o model.json
      walshlearn learn plant.py:alarm --initial-model model.json --examples failed.csv -o new.json
    """
    from walshlearn.api.learn import learn
    from walshlearn.model.loading import load_boolean_model
    from walshlearn.model.model import Model

    start_time = monotonic()
    options = drop_unset_options(parameters)
    source_paths = [*get_source_paths(options), options.get("journal")]
    if "examples" in options:
        source_paths.append(Path(options["examples"]))
    validate_destination(output_path, FileKind.MODEL, force, *source_paths)
    if trace_path := options.get("trace"):
        validate_destination(trace_path, FileKind.TRACE, force, output_path, *source_paths)
        options["trace"] = True
    if input_count is None and "names" in options:
        input_count = len(options["names"])
    is_real = options.get("kind") == "real"
    oracle_input_count = input_count
    if "initial_model" in options:
        initial_model = load_boolean_model(options["initial_model"])
        options["initial_model"] = initial_model
        oracle_input_count = initial_model.n if input_count is None else input_count
        is_real |= "kind" not in options and has_one_real_output(initial_model)
    encoding = options.get("encoding")
    use_default_journal = not (
        no_journal or "journal" in options or options.get("query_cost") == "low"
    )
    try:
        with open_oracle(options, oracle_input_count, is_real) as oracle:
            if "examples" in options:
                options["examples"] = read_example_rows(oracle, input_count, options, encoding)
            if use_default_journal:
                options["journal"] = prepare_default_journal(_get_journal_path(output_path), oracle)
            model = learn(oracle, input_count, **options)
    except BaseException as error:
        if (partial_model := getattr(error, "model", None)) is not None:
            _save_partial_model(partial_model, output_path)
        raise
    model.save(output_path)
    if trace_path and isinstance(model, Model):
        _write_trace(model, trace_path)
    print_saved_model(model, output_path, monotonic() - start_time, as_json)
    if (
        isinstance(model, Model)
        and not as_json
        and any(output.never_changed for output in model.outputs)
    ):
        print_unchanged_output_hint(output_path)
    if model.has_state:
        names = format_list([output.name for output in model.outputs if output.has_state])
        raise BoxError(
            f"the box has state, so it is not learned on {escape_unprintable(names)}; "
            "make it reset before each query"
        )


def _get_journal_path(output_path: Path) -> Path:
    # A device file such as /dev/stdout has no directory for a journal.
    is_device_file = output_path.exists() and not output_path.is_file()
    return Path(f"{output_path.name if is_device_file else output_path}.journal")


def _save_partial_model(model: Model, output_path: Path) -> None:
    """Save `model` at `output_path`, or under an unused name if a file is there."""
    path = find_unused_path(output_path, "unfinished")
    try:
        model.save(path)
    except FormatError as error:
        click.echo(f"The model so far is lost: {error}", err=True)
    else:
        click.echo(f"The best model so far, marked unfinished, is in {path}.", err=True)


def _write_trace(model: Model, path: Path) -> None:
    """Write each node of the prefix search as a line of JSON. The keys are public."""
    from walshlearn.formats.atomic import write_atomically

    entries = (
        {
            "output": output.name,
            "prefix": node.prefix,
            "estimate": node.estimate,
            "passed": node.passed,
            "retries": node.retries,
        }
        for output in model.outputs
        if output.spectrum.walk
        for node in output.spectrum.walk.trace
    )
    write_atomically(path, "".join(f"{json.dumps(entry)}\n" for entry in entries).encode())
