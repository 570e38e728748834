"""Objectives, error budgets and alert state. Pure: no I/O and no clock."""
