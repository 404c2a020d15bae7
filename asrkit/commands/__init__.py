"""A module for each command, with its options, its inputs and outputs, and its `run`."""
