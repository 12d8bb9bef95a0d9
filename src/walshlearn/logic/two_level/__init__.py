"""Two-level minimization: a sum of products with the fewest products, and then literals."""
