"""Work out names and paths for a recipe's stages, which call this. Users need not."""

import inspect
import os
import sys
from dataclasses import dataclass

from asrkit.app.outputs import Outputs
from asrkit.app.recipe import ACTIONS
from asrkit.config import Settings, positional
from asrkit.errors import UserError


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    action: str = positional(f"What the stage asks for: {', '.join(ACTIONS)}.")
    words: tuple[str, ...] = positional("After --: the action's arguments.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    try:
        inspect.signature(action := ACTIONS[arguments.action]).bind(*arguments.words)
    except (KeyError, TypeError):
        raise UserError(
            "there is no such action with these arguments", cure="See --help."
        ) from None
    sys.stdout.buffer.write(os.fsencode(action(*arguments.words)))  # a path need not be UTF-8
