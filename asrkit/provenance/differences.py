"""TEMPORARY"""

from asrkit.provenance.ledger import differences

__all__ = ["differences"]
