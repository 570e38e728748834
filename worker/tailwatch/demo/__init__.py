"""A simulated fleet with a bad deploy, watched by the real worker."""
