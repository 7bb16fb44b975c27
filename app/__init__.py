"""What people touch: HTTP routes, the command line, the console, settings and wiring."""
