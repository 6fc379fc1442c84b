"""How code from outside takes over calls: modes, subclasses and wrapper tensors, and the names that they see."""
