"""Faults against real processes, under bounded load. FAULTS=full makes them long: see docs/faults.md."""
