"""Store the inner states of a finished model as features, for a TTS that is the cycle's reward.

The states are cut to their principal components, and each speaker's mean is taken out. OUT_DIR gets
a feats.scp for data2json.
"""

from asrkit.app import encoder_states

OPTIONS, run = encoder_states.OPTIONS, encoder_states.write_states
