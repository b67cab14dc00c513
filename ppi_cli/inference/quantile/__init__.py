"""Quantiles, by inverting a test on the corrected distribution function."""
