"""Model families: each kind of recogniser, with its options, its loss and its searches."""
