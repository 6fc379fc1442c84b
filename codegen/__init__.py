"""Build-time generation: formulas to C++ loops, and declarations to type stubs."""
