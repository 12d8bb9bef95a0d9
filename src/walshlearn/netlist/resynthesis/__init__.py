"""Rebuilding a circuit from its function alone, so that its outputs share internal signals."""
