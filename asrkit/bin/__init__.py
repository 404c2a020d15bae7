"""A module for each command, which parses, builds and runs. `main` lists them."""
