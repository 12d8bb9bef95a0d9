"""Passive learners: small circuits from fixed examples, with no queries."""
