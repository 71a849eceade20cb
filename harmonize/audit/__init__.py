"""What a release gives away, and what it is still good for."""

from harmonize.audit.attacks import ATTACKS, Leak, Release, Rows, audit, strongest

__all__ = ["ATTACKS", "Leak", "Release", "Rows", "audit", "strongest"]
