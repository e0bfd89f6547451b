"""Corpus curation on Spark."""
