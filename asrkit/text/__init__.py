"""Between transcripts and tokens."""
