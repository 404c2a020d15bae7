from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from asrkit.config import Settings, option, positional, to_dict, to_flags
from asrkit.config.plugins import load_class
from asrkit.config.settings import ConfigFiles
from asrkit.errors import UserError


@dataclass(frozen=True)
class Example(ConfigFiles):
    lr: float = option(1.0)
    accum_grad: int = option(1, at_least=1)
    subsample: str = option("1")
    grad_noise: bool = option(False)
    resume: Path | None = option(None)
    mods: tuple[str, ...] = option(())
    level: Literal["O1", "no"] = option("O1")
    epochs: int = option(1, aliases=("epoch",))


def parse(*argv):
    settings = Settings.from_command_line([str(word) for word in argv], [Example])
    settings.refuse_unknown([Example])
    return settings.get(Example)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_means_what_the_user_meant(saved, encoding):
    text = "lr: 1e-3\r\naccum_grad:\t4 # K\r\nsubsample: 1_2_2_1_1\r\n"
    text += "grad-noise: yes\r\nlevel: no\r\nresume: null"
    parsed = parse("--config", saved(text, encoding=encoding))
    assert (parsed.lr, parsed.accum_grad, parsed.subsample) == (0.001, 4, "1_2_2_1_1")
    assert (parsed.grad_noise, parsed.level, parsed.resume) == (True, "no", None)


def test_flags_win_over_later_files_and_those_over_earlier(saved):
    first, second = saved("lr: 1\naccum-grad: 1\nepoch: 7"), saved("lr: 2\naccum-grad: 2", "b.yaml")
    parsed = parse("--lr", "-3", "--config2", second, "--config", first)
    assert (parsed.lr, parsed.accum_grad, parsed.epochs) == (-3, 2, 7)


def test_kaldi_conf_files_are_read(saved):
    parsed = parse("--config", saved("# rates\n--lr=0.5 \n\n--grad-noise  # on\n", "fbank.conf"))
    assert (parsed.lr, parsed.grad_noise) == (0.5, True)


def test_a_flag_may_lack_its_value_as_when_a_recipe_variable_is_empty():
    assert parse("--resume", "--lr", "2", "--config").resume is None
    assert parse("--resume", "").resume is None


def test_lists_take_commas_words_or_yaml(saved):
    spellings = [("--mods", "a.,b."), ("--mods", "a.", "b."), ("--config", saved("mods: [a., b.]"))]
    assert {parse(*argv).mods for argv in spellings} == {("a.", "b.")}


def test_options_survive_being_passed_on_and_stored():
    options = Example(lr=1e-7, grad_noise=True, resume=Path("--a b"), mods=("x", "y"))
    assert parse(*to_flags(options)) == options
    assert Settings.from_stored(to_dict(options), "here").get(Example) == options


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1\nacum-grad: 2", r"a.yaml:2: 'acum-grad' is unknown.*Did you mean 'accum-grad'"),
        ("accum-grad: 2\naccum_grad: 3", r"a.yaml:2: 'accum_grad' is already set at .*a.yaml:1"),
        ("accum-grad: 0", "a.yaml:1: accum-grad: must be at least 1"),
        ("accum-grad: 1.5", "must be a whole number"),
        ("lr: 0,5", "must be a number, not '0,5'"),
        ("epochs: 1e30", "must fit in 64 bits"),
        ("lr: nan", "must be a number"),
        ("grad-noise: maybe", "true or false"),
        ("level: O7", "'O7' is not supported; choose from O1, no"),
        ("lr:\n  a: 1", "nested settings"),
        ("lr: [1", r"invalid YAML \(.*\)$"),
        ("process:\n\t- type: time_mask\n\t\tT: 4", "a.yaml:3: invalid YAML.*spaces, not tabs"),
    ],
)
def test_mistakes_are_named(saved, text, message):
    with pytest.raises(UserError, match=message):
        parse("--config", saved(text))


def test_a_no_break_space_in_yaml_is_a_space(tmp_path):
    (tmp_path / "conf.yaml").write_text("lr:\u00a00.5\nepochs: 2\n", encoding="utf-8")
    assert parse("--config", tmp_path / "conf.yaml").lr == 0.5


def aliases(levels):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels))
    return "\n".join(["a0: &a0 [lol]", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: " + "[\n" * 5000 + "]" * 5000, "nested too deeply"),
        ("- " * 5000 + "a", "nested too deeply"),
        (aliases(30), "with aliases written out"),
        ("lr: &a [*a]", "with aliases written out"),
        (f"lr: &a {'x' * 9999}\nmods: [{'*a,' * 9999}]", "with aliases written out"),
        ("lr: 1\n" + "# padding\n" * 30_000, "may have 250,000 characters"),
        ("[a]: 1", "a key must be a plain word"),
        ('lr: "\\U99999999"', "characters that YAML does not allow"),
    ],
    ids=range(8),
)
def test_yaml_that_no_config_needs_is_named(saved, text, message):
    with pytest.raises(UserError, match=f"a.yaml.*{message}"):
        parse("--config", saved(text))


def test_an_alias_is_an_ordinary_value(saved):
    assert parse("--config", saved("epochs: &n 3\naccum-grad: *n")).accum_grad == 3


@dataclass(frozen=True)
class Copy(Example):
    source: str = positional("")
    target: str = positional("")


@dataclass(frozen=True)
class Join(Example):
    sources: tuple[str, ...] = positional("")


@pytest.mark.parametrize(
    ("options", "line", "expected"),
    [
        (Copy, "--mods a S T", (("a",), "S", "T")),
        (Copy, "--mods a b S T", (("a", "b"), "S", "T")),
        (Copy, "S --mods a,b T --lr 1", (("a", "b"), "S", "T")),
        (Copy, "--mods a S --grad-noise T", (("a",), "S", "T")),
        (Copy, "--mods a S -- T", (("a",), "S", "T")),
        (Copy, "S T --mods a b", (("a", "b"), "S", "T")),
        (Copy, "--mods a b --lr 1 S T", (("a", "b"), "S", "T")),
        (Join, "--mods a,b S T", (("a", "b"), ("S", "T"))),
        (Join, "S T --mods a b", (("a", "b"), ("S", "T"))),
    ],
)
def test_a_list_leaves_the_arguments_their_words(options, line, expected):
    parsed = Settings.from_command_line(line.split(), [options]).get(options)
    arguments = (parsed.source, parsed.target) if options is Copy else (parsed.sources,)
    assert (parsed.mods, *arguments) == expected


@pytest.mark.parametrize("place", ["recipe", "caller", "configs"])
def test_the_file_of_a_class_is_found_where_it_was_named(tmp_path, monkeypatch, place):
    for name in ("recipe", "caller", "configs"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "recipe")
    monkeypatch.setenv("ASRKIT_CALLED_FROM", str(tmp_path / "caller"))
    (tmp_path / place / f"in_{place}.py").write_text("class Mine: pass")
    (config := tmp_path / "configs/train.yaml").write_text(f"objective: in_{place}.py:Mine")
    (name,) = Settings.from_command_line([f"--config={config}"], []).as_given()["objective"]
    assert load_class(name, object).__name__ == "Mine"


def test_a_subclass_that_sets_only_a_default_keeps_the_aliases_and_limits():
    @dataclass(frozen=True)
    class Longer(Example):
        epochs: int = 9
        accum_grad: int = 2

    assert Settings().get(Longer).epochs == 9
    assert Settings.from_command_line(["--epoch=3"], [Longer]).get(Longer).epochs == 3
    with pytest.raises(UserError, match="at least 1"):
        Settings.from_command_line(["--accum-grad=0"], [Longer]).get(Longer)
