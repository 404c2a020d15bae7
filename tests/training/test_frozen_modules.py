"""An objective may hold a frozen model, such as a teacher of its own."""

from torch import nn

from asrkit.training.validation import validate
from tests.helpers import updater_for


def network(is_frozen):
    return nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5)).requires_grad_(not is_frozen)


def test_a_wholly_frozen_module_stays_as_it_was_set(toy):
    objective = toy.hybrid([[0, 1]])
    objective.in_eval, objective.in_training = network(True).eval(), network(True)
    objective.model.within = network(True).eval()
    objective.learning = network(False).eval()
    updater = updater_for(objective.eval())  # as it is before the first update
    for _ in range(2):
        updater.update()
        assert not objective.in_eval[1].training and not objective.model.within[1].training
        assert objective.in_training[1].training and objective.learning[1].training
        validate(updater, objective.streams["main"])
        assert not any(module.training for module in objective.modules())
