"""Measurements of speed and coverage, run by make and not by the tests."""
