"""The command line: one module for each subcommand, and the wiring of the parts."""
