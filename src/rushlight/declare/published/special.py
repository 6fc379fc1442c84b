"""The operators that are functions of `special`."""
