"""Saved fits: writing, reading, and the migration of earlier formats."""
