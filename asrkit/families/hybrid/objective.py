from asrkit.objectives.supervised import HybridObjective

__all__ = ["HybridObjective"]
