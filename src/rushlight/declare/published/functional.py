"""The operators that are functions of `nn.functional`."""
