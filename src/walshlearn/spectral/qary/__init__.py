"""Sparse Fourier recovery over categorical variables. docs/categorical-queries.md explains it."""
