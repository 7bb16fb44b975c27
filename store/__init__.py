"""What is kept: the event log, the catalogue, cached state and models."""
