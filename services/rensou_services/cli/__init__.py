"""The commands of the `rensou` command-line interface."""
