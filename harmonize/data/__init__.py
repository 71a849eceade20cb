"""Datasets, their split, and users' tables."""
