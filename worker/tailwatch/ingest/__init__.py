"""Input records in, partials out. Keeps no state but its offsets."""
