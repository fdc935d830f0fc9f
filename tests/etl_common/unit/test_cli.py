import pytest
from click.testing import CliRunner

from etl_common.cli import CommandGroup
from etl_common.errors import LockHeldError, PipelineError, UsageError


@pytest.mark.parametrize(
    ("error", "exit_code", "message"),
    [
        (PipelineError("cause"), 1, "error: cause\n"),
        (UsageError("cause"), 2, "error: cause\n"),
        (LockHeldError("cause"), 3, "error: cause\n"),
        (KeyboardInterrupt(), 130, "interrupted\n"),
    ],
)
def test_error_gives_one_line_and_its_exit_code(error, exit_code, message):
    group = CommandGroup(extra="test")

    @group.command("run")
    def raise_error():
        raise error

    result = CliRunner().invoke(group, ["run"])
    assert (result.exit_code, result.stderr) == (exit_code, message)


def test_debug_after_a_nested_subcommand_raises_the_error():
    group, error = CommandGroup(extra="test"), PipelineError("cause")

    @group.group("outer")
    def outer_group():
        pass

    @outer_group.command("inner")
    def raise_error():
        raise error

    assert CliRunner().invoke(group, ["outer", "inner", "--debug"]).exception is error
