"""Readers, the Delta store and export."""
