"""The operators that are functions of `rushlight` itself."""
