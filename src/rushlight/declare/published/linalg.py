"""The operators that are functions of `linalg`."""
