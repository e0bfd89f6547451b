"""The passes that carry documents through the stages: in, past the editors, and out."""
