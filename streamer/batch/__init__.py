"""Runs a graph over recordings in slices, in parallel, with the results of one run."""
