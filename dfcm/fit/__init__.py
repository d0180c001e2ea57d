"""Improving a model: on all rows, on a sample, by a swarm, or by merging its clusters."""
