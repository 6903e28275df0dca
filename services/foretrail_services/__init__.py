"""The `foretrail` command, its settings and the wiring of each process."""
