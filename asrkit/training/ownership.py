"""Which optimiser trains which parameter."""

import dataclasses

from asrkit.errors import UserError
from asrkit.training.objective import MAIN, Objective, OptimizerSpec
from asrkit.training.optimizer import OptimizerOptions


def optimizer_specs(objective: Objective, main: OptimizerOptions) -> dict[str, OptimizerSpec]:
    """Give each parameter that is not frozen exactly one optimiser."""
    where = type(objective).__name__
    free = {id(p): p for p in objective.parameters() if p.requires_grad}
    specs = {}
    for name, spec in objective.optimizers.items():
        claimed = [parameter for parameter in spec.parameters if parameter.requires_grad]
        if any(free.pop(id(parameter), None) is None for parameter in claimed):
            cause = f"optimiser '{name}' has parameters that another has, or that are not saved"
            cure = "Make each network an attribute of the objective, with one optimiser."
            raise UserError(cause, where=where, cure=cure)
        specs[name] = dataclasses.replace(spec, parameters=claimed)
    if MAIN in specs and free:
        raise UserError("some parameters have no optimiser", where=where, cure="Freeze them.")
    specs = {MAIN: OptimizerSpec(list(free.values()), main)} | specs
    for name, spec in specs.items():
        if not spec.parameters:
            raise UserError(f"optimiser '{name}' has nothing to train", cure="Freeze less.")
    for name, term in objective.terms.items():
        if term.optimizer not in specs:
            raise UserError(
                f"term '{name}' names no known optimiser ('{term.optimizer}')", where=where
            )
    if odd := [name for name in objective.turns if name == MAIN or name not in specs]:
        cure = f"List only further optimisers: '{MAIN}' always has the last turn."
        raise UserError(f"'{odd[0]}' cannot take a turn of its own", where=where, cure=cure)
    return specs
