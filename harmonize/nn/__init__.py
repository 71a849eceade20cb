"""Stacked networks, which the mechanisms and the audit both use."""
