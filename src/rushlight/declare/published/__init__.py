"""Namespaces that declarations fill as they run. The build writes their type stubs."""
