import subprocess

import pytest

from tests.helpers import ROOT

SCRIPT = """
set -u
help_message='first\\nsecond' stage=0 foo_bar= flag=true cmd=run.pl
. "$0"
printf '%s|' "$stage" "$foo_bar" "$flag" "$@"
"""


@pytest.fixture
def parse(tmp_path):
    def call(*words):
        command = ["bash", "-c", SCRIPT, ROOT / "utils" / "parse_options.sh", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=20)
        return done.returncode, done.stdout or done.stderr

    return call


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--stage", "3", "--stage", "-1", "--foo-bar", "a b", "--flag", "false"], "-1|a b|false|"),
        (["--foo_bar", "x", "rest", "--stage", "2"], "0|x|true|rest|--stage|2|"),
        (["", "--stage", "2"], "0||true||--stage|2|"),
        (["--foo-bar", "$(echo run) `x` \"'"], "0|$(echo run) `x` \"'|true|"),
    ],
)
def test_options_are_set_and_the_rest_is_left(parse, words, expected):
    assert parse(*words) == (0, expected)


def test_the_command_line_wins_over_a_config_wherever_it_stands(parse, tmp_path):
    (tmp_path / "my conf").write_text("stage=5; foo_bar=file")
    assert parse("--stage", "1", "--config", "my conf") == (0, "1|file|true|")


def test_help(parse):
    assert parse("--help") == parse("-h") == (0, "first\nsecond\n")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--nope", "1"], "invalid option --nope"),
        (["--stage[$(echo 1)]", "1"], "invalid option"),
        (["--stage=1"], "--name value"),
        (["--stage"], "needs a value"),
        (["--flag", "yes"], "true or false"),
        (["--config", "absent"], "cannot read"),
        (["--cmd", ""], "--cmd is empty"),
    ],
)
def test_mistakes_end_the_script(parse, words, cause):
    status, said = parse(*words)
    assert status == 1 and cause in said
