"""The ways of fitting: a frozen settings object and its loop each."""
