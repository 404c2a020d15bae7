# As much speech in an update as the teacher methods have, labelled and unlabelled together.
batch-frames-in: 7500
