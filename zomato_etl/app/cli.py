"""The `zomato` command, which sets up, inspects and corrects the job that the wrapper runs."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from etl_common.cli import CommandGroup, dry_run_option, format_examples, json_option
from etl_common.errors import PipelineError, UsageError
from etl_common.output import print_json, print_table, show_progress
from zomato_etl.app.cli_options import get_workspace, open_context, workspace_option
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.commands.undo import execute_wrapper
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.query_cli import QUERY_COMMANDS


@click.group(
    cls=CommandGroup,
    extra="zomato",
    epilog=format_examples(
        "zomato init shop && cd shop/zomato_etl",
        "cp ../zomato_raw_files/file[123].json source/json/",
        "./script/zomato_wrapper.sh -m all",
        'zomato sql "select m_cuisines, count(*) from zomato_summary group by m_cuisines"',
    ),
)
@workspace_option
def main() -> None:
    """Set up, query, monitor and correct the Zomato job. zomato_wrapper.sh runs it."""


@main.command(epilog=format_examples("zomato init shop"))
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(directory: Path) -> None:
    """Create a workspace in DIR, with sample input. Nothing is overwritten."""
    workspace = Workspace(directory)
    click.echo(f"Created {len(initialize_workspace(workspace))} files in {workspace.root}. Next:")
    click.echo(f"  cd {shlex.quote(str(workspace.etl_directory))}")
    click.echo("  cp ../zomato_raw_files/file[123].json source/json/")
    click.echo("  ./script/zomato_wrapper.sh -m all")


@main.command(epilog=format_examples("zomato generate source/json/20190614.json --rows 600000"))
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--rows",
    "row_count",
    type=click.IntRange(1),
    default=1000,
    help="Number of restaurants. 600,000 are about 1 GB.",
)
@click.option("--seed", type=int, default=1, help="The same seed gives the same file.")
def generate(path: Path, row_count: int, seed: int) -> None:
    """Write synthetic API responses to PATH, which must not exist."""
    from zomato_etl.app.commands.generate import write_sample

    if path.exists():
        raise PipelineError(f"{path} already exists")
    with show_progress(f"Generating {row_count:,} restaurants"):
        write_sample(path, row_count, seed)


@main.command(epilog=format_examples("zomato status", "zomato status --json"))
@workspace_option
@json_option
def status(as_json: bool) -> None:
    """Show the last runs, warnings and pending work. Exit with 1 after a failure or if stale."""
    from zomato_etl.app.commands.status import build_status_report, print_status

    report = build_status_report(open_context())
    (print_json if as_json else print_status)(report)
    click.get_current_context().exit(0 if report.healthy else 1)


@main.command(epilog=format_examples("zomato doctor", "zomato doctor --json"))
@workspace_option
@json_option
def doctor(as_json: bool) -> None:
    """Check Java, settings, directories, storage and Hive. Exit with 1 if a check fails."""
    from zomato_etl.app.commands.doctor import run_checks

    diagnoses = list(run_checks(get_workspace()))
    if as_json:
        print_json([diagnosis._asdict() for diagnosis in diagnoses])
    else:
        rows = ((name, "ok" if passed else "FAILED", detail) for name, passed, detail in diagnoses)
        print_table(("check", "result", "detail"), rows)
    click.get_current_context().exit(0 if all(diagnosis.passed for diagnosis in diagnoses) else 1)


@main.command(epilog=format_examples("zomato verify", "zomato verify --json"))
@workspace_option
@json_option
def verify(as_json: bool) -> None:
    """Compare the state with the archive, the files and Hive. Exit with 1 if they differ."""
    from zomato_etl.app.commands.verify import REPAIR_ADVICE, find_differences

    differences = find_differences(open_context())
    if as_json:
        print_json({"consistent": not differences, "differences": differences})
    elif differences:
        click.echo("\n".join([*differences, REPAIR_ADVICE]))
    else:
        click.echo("The state, the archive, the files and Hive agree.")
    click.get_current_context().exit(1 if differences else 0)


@main.command(epilog=format_examples("zomato cron install", "zomato cron show"))
@workspace_option
@click.argument("action", type=click.Choice(["install", "show", "remove"]))
def cron(action: str) -> None:
    """Manage this workspace's daily line in your crontab. Other lines are not changed."""
    from zomato_etl.app.commands.cron import get_line, install_line, remove_line

    if action == "install":
        click.echo(install_line(load_job_config(get_workspace())))
    else:
        click.echo((get_line if action == "show" else remove_line)(get_workspace()))


def add_undo_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that rollback, withdraw and rebuild share."""
    set_option = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a setting. Can be repeated.",
    )
    return workspace_option(dry_run_option(set_option(command)))


def run_undo_operation(
    operation: str, dry_run: bool, overrides: tuple[str, ...], *options: str
) -> None:
    """Run `operation` in the wrapper, with the shared options and `options`."""
    shared_options = [*(f"--set={override}" for override in overrides), *["--dry-run"] * dry_run]
    execute_wrapper(get_workspace(), operation, [*shared_options, *options])


@main.command(epilog=format_examples("zomato rollback --dry-run", "zomato rollback"))
@add_undo_options
def rollback(dry_run: bool, overrides: tuple[str, ...]) -> None:
    """Undo the last load or withdrawal. Repeat the command to go further back."""
    run_undo_operation("rollback", dry_run, overrides)


@main.command(
    epilog=format_examples(
        "zomato withdraw --filedate 20190610", "zomato withdraw --file file2.json"
    )
)
@add_undo_options
@click.option("--filedate", metavar="DATE", help="Withdraw the files of this filedate.")
@click.option(
    "--file", "file_name", metavar="NAME", help="Withdraw all versions of this input file."
)
def withdraw(
    dry_run: bool, overrides: tuple[str, ...], filedate: str | None, file_name: str | None
) -> None:
    """Remove a filedate or an input file from both tables. No reload brings it back."""
    selection = {"--withdraw-filedate": filedate, "--withdraw-file": file_name}
    if not (options := [f"{name}={value}" for name, value in selection.items() if value]):
        raise UsageError("pass --filedate DATE, --file NAME or both")
    run_undo_operation("withdraw", dry_run, overrides, *options)


@main.command(epilog=format_examples("zomato rebuild --dry-run", "zomato rebuild"))
@add_undo_options
def rebuild(dry_run: bool, overrides: tuple[str, ...]) -> None:
    """Recreate the state and the tables from the archive and the country file."""
    run_undo_operation("rebuild", dry_run, overrides)


for query_command in QUERY_COMMANDS:
    main.add_command(query_command)
