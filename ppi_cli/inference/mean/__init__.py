"""Means, shares of classes, and differences of means."""
