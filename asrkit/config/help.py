"""Documentation of options, from their fields: as `--help` text and as Markdown."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator

from asrkit.config.fields import REQUIRED, Field, fields_of

_SMALLEST_LIMIT = 10  # a smaller one, such as a probability's 1, goes without saying


def as_text(program: str, description: str, classes: Iterable[type]) -> str:
    classes = list(classes)
    lines = [f"usage: {usage(program, classes)}", "", inspect.cleandoc(description)]
    for title, fields in _distinct_sections(classes):
        lines += ["", f"{title}:"]
        for field in fields:
            default = _default(field)
            lines.append(f"  {_names(field)}" + (f"  [{default}]" if default else ""))
            lines += [f"      {line}" for line in textwrap.wrap(_meaning(field), 90)]
    return "\n".join(lines)


def as_markdown(classes: Iterable[type]) -> str:
    sections = _distinct_sections(classes)
    return "\n".join(f"**{title}**\n\n{markdown_table(fields)}" for title, fields in sections)


def markdown_table(fields: Iterable[Field], prefix: str = "--") -> str:
    rows = ["| option | default | meaning |", "|---|---|---|"]
    for field in fields:
        meaning = _meaning(field).replace("<", "&lt;")
        rows.append(f"| `{_names(field, prefix)}` | {_default(field)} | {meaning} |")
    return "\n".join(rows) + "\n"


def usage(program: str, classes: Iterable[type]) -> str:
    fields = [field for options in classes for field in fields_of(options)]
    arguments = (_names(field) for field in fields if field.positional)
    return " ".join([program, "[options]", *arguments])


def _distinct_sections(classes: Iterable[type]) -> Iterable[tuple[str, tuple[Field, ...]]]:
    """Classes may share a base."""
    sections = (section for options in classes for section in _sections(options))
    return dict.fromkeys((title, tuple(fields)) for title, fields in sections)


def _sections(options: type) -> Iterator[tuple[str, list[Field]]]:
    """A section for the class and for each base, titled by their docstrings."""
    fields = fields_of(options)
    for owner in reversed(options.__mro__):
        own = [field for field in fields if field.name in inspect.get_annotations(owner)]
        fields = [field for field in fields if field not in own]
        if own:
            title = inspect.cleandoc(owner.__doc__ or "").split("\n")[0]
            is_generated = title.startswith(f"{owner.__name__}(")  # by dataclass, for want of one
            yield owner.__qualname__ if is_generated else title.rstrip("."), own


def _names(field: Field, prefix: str = "--") -> str:
    if field.positional:
        return field.name.upper() + ("..." if field.is_list else "")
    return ", ".join(prefix + name for name in (field.key, *field.aliases))


def _default(field: Field) -> str:
    if field.default is REQUIRED:
        return "" if field.positional else "required"
    if field.is_list:
        return ",".join(map(str, field.default))
    if isinstance(field.default, bool):
        return str(field.default).lower()
    return "" if field.default is None else str(field.default)


def _meaning(field: Field) -> str:
    if field.choices:
        return f"{field.help} One of: {', '.join(field.choices)}."
    is_limit = field.at_most is not None and field.at_most >= _SMALLEST_LIMIT
    return field.help + (f" At most {field.at_most:,.15g}." if is_limit else "")
