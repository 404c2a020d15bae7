"""The application layer: it joins the parts, for the commands and the Python API alike."""
