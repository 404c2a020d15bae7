"""The commands that write and run recipes, and report on experiments."""
