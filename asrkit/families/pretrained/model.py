"""A pretrained encoder with a CTC head."""

from asrkit.families.hybrid.model import HybridModel
from asrkit.families.pretrained.encoder import PretrainedEncoder


class PretrainedModel(HybridModel):
    encoder: PretrainedEncoder
    takes_bfloat16 = True

    def use_bfloat16(self) -> None:
        self.encoder.use_bfloat16()
