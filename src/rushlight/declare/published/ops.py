"""Every declared operator under its name, for rules, derivatives and composites."""
