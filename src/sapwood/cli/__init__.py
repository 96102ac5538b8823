"""The ``sapwood`` command."""
