"""The six public classes: parameters, validation and short recipes."""
