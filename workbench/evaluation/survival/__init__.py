"""Metrics of the time to an event, which may be censored."""
