"""From a bundle and a shopper's history to a list. No torch, no SQL, no HTTP."""
