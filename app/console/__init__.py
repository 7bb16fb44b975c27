"""The console at /console: pages rendered on the server, for a shop's admins."""
