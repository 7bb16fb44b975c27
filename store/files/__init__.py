"""Shops' files, in and out. A file is checked whole in DuckDB before any of it is written to the database."""
