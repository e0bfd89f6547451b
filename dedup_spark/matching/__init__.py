"""What all matchers share: buckets, verification, components and winners."""
