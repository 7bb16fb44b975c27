"""From the event log to a published bundle: snapshot, split, fit, evaluate, gate."""

import os

# Before torch loads: threads that spin while they wait are many times slower beside a busy server.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
