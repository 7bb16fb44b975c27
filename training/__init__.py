"""From the event log to a published bundle: snapshot, split, fit, evaluate, gate."""
