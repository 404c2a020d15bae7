"""An `update_core` in ESPnet1's style, which makes the whole step itself."""

import math

from torch.nn.utils import clip_grad_norm_

from asrkit import CustomUpdater


class ClassicUpdater(CustomUpdater):
    def update_core(self) -> None:
        batch = self.get_iterator("main").next()
        optimizer = self.get_optimizer("main")
        assert batch is not None  # only one of several ranks can be left without a share

        self.loss(batch).backward()
        if math.isfinite(clip_grad_norm_(self.model.parameters(), self.options.grad_clip)):
            optimizer.step()
            optimizer.zero_grad()
        else:
            self.skip([batch])
