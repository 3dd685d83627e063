"""The error that users can act on."""


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do, and is shown without a traceback."""
