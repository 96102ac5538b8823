"""The one kind of error that is the user's to fix."""


class InputError(ValueError):
    """A table, file or parameter cannot be used. The message names the cause."""
