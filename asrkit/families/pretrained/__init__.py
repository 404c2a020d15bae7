"""wav2vec 2.0, HuBERT and WavLM, as they are or fine-tuned with CTC."""
