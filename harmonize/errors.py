"""The one error that users are expected to see."""


class InputError(ValueError):
    """Bad input. The message names the file, column or key at fault, and the fix."""
