"""A Gaussian process with a monotone link over categorical and ordered variables."""
