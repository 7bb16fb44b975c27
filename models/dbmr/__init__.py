"""DBMR: multi-behavior recommendation on directed behavior path graphs. docs/models.md lists the departures."""
