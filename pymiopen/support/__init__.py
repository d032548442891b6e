"""Small helpers that know nothing of devices or operations."""
