"""Array data structures and their compiled loops. Kernels do not check array bounds."""
