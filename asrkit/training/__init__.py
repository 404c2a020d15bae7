"""The updater and the loop around it. Nothing here knows a model class."""
