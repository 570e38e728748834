"""Partials in, outputs out: the Faust agent, its table and its commits."""
