"""The errors that are the user's to fix."""


class InputError(ValueError):
    """A table, file or parameter cannot be used. The message names the cause."""


class ClusterError(RuntimeError):
    """A cluster cannot finish the work, as when it has lost its workers. The message names the cause."""
