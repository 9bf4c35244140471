"""How the numerical code runs: compiled once for the machine, and shared among threads."""
