"""What each output was made from, and whether that has changed since."""
