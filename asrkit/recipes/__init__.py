"""What starts a recipe outside the checkout, and suits it to its data."""
