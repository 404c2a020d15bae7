"""A module for each command, which declares its arguments and calls the layers below."""
