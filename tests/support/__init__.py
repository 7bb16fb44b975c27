"""Real parts for tests: throwaway Postgres and Redis, the command line, and a served API."""
