"""Reading, writing, averaging and transferring weights."""
