"""Naming the options that the chosen family would ignore."""

from asrkit.config import Settings
from asrkit.config.fields import fields_of, names_in
from asrkit.errors import UserError
from asrkit.families.interface import Family
from asrkit.families.registry import FAMILIES

ALL_OPTIONS = tuple(dict.fromkeys(kind for family in FAMILIES.values() for kind in family.options))


def ignored_options(family: Family, settings: Settings) -> list[str]:
    """Those that were given, as they were spelt.

    Another family's option with a value of its own suggests the wrong model-module, so it is
    refused, unless this family tolerates it.
    """
    own = names_in(family.options)
    others = [field for kind in ALL_OPTIONS for field in fields_of(kind) if field.name not in own]
    for field in others:
        if field.name not in family.tolerates and settings.value(field) != field.default:
            cure = "Leave it out, or set model-module."
            raise UserError(f"'{field.key}' is not an option of the {family.name} model", cure=cure)
    names = {field.name for field in others} | ({*family.tolerates} - own)
    return sorted(filter(None, map(settings.first_given, names)))
