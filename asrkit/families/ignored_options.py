"""Naming the options that the chosen model would ignore."""

from asrkit.config import Settings
from asrkit.config.fields import fields_of, names_in
from asrkit.errors import UserError
from asrkit.families.heads.choice import DecoderChoice
from asrkit.families.interface import Family, HubFamily
from asrkit.families.registry import FAMILIES

ALL_OPTIONS = tuple(dict.fromkeys(kind for family in FAMILIES.values() for kind in family.options))
# What a pretrained network takes the place of, when a recipe is given --pretrained
_FROM_SCRATCH = names_in(FAMILIES["conformer"].options) - names_in([DecoderChoice])


def ignored_options(family: Family, settings: Settings) -> list[str]:
    """Return the other models' options that were given, as they were spelt.

    One with a value other than its default is refused, since the model is then probably wrong.
    """
    own = names_in(classes := family.chosen_options(settings))
    others = [field for kind in ALL_OPTIONS for field in fields_of(kind) if field.name not in own]
    decoder = DecoderChoice in classes and settings.get(DecoderChoice).decoder
    replaced = _FROM_SCRATCH if isinstance(family, HubFamily) and not decoder else ()
    for field in others:
        if field.name not in replaced and settings.value(field) != field.default:
            model = f"{family.name} model" + (f" with decoder: {decoder}" if decoder else "")
            cure = "Leave it out, or choose another model-module or decoder."
            raise UserError(f"'{field.key}' is not an option of the {model}", cure=cure)
    return sorted(filter(None, map(settings.first_given, {field.name for field in others})))
