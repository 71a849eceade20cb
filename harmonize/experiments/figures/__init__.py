"""The figures: one palette, and the same colour for the same thing everywhere."""
