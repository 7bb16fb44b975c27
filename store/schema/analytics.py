"""Impressions, their daily sums, and experiments."""
