"""Model versions and training runs."""
