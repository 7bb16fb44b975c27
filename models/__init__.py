"""The maths, in torch. No SQL, no HTTP."""
