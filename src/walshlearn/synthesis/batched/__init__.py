"""Synthesis in few rounds: each batch is a function of the examples so far."""
