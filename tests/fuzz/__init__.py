"""Random plans and random bytes, for the compiled loops and their references to agree on."""
