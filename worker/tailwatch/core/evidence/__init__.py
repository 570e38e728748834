"""What slow requests have in common, from a weighted sample of them."""
