"""The Python side of recipes: studies, a user's own data, suggestions, and ESPnet1's recipes."""
