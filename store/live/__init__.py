"""What a serving worker keeps in step with the log. Everything here runs on its event loop."""
