"""DBMR: multi-behavior recommendation on directed behavior path graphs. See docs/models.md."""
