"""Train inside Chainer's trainer: chainer_trainer.py OUTDIR [the other options of asr_train.py]"""

import importlib
import sys
from pathlib import Path

from asrkit import asr_updater

chainer = importlib.import_module("chainer")
extensions, triggers = chainer.training.extensions, chainer.training.triggers

outdir, *options = sys.argv[1:]
updater = asr_updater([*options, "--outdir", outdir])
trainer = chainer.training.Trainer(updater, (updater.updater.clock.epochs, "epoch"), out=outdir)
trainer.extend(updater.evaluator())
trainer.extend(extensions.ExponentialShift("lr", 0.9), trigger=(1, "epoch"))
trainer.extend(extensions.observe_lr())
trainer.extend(extensions.LogReport())
trainer.extend(extensions.PrintReport(["epoch", "main/loss", "validation/main/acc", "lr"]))
trainer.extend(
    updater.weights_saver("model.acc.best"), trigger=triggers.MaxValueTrigger("validation/main/acc")
)
trainer.extend(extensions.snapshot(filename="trainer.npz"), trigger=(1, "epoch"))
if (snapshot := Path(outdir, "trainer.npz")).exists():
    chainer.serializers.load_npz(snapshot, trainer)
trainer.run()
