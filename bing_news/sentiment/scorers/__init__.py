"""Implementations of `Scorer`. Each loads its model on first use."""
