"""Publish groups' tables so that each keeps one label predictable and another hidden."""
