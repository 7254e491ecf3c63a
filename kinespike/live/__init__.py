"""Watching a source as its events arrive, and showing what is recognised in it."""
