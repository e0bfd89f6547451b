"""The types that are written in words. Free of Presidio, so that the screen can read their `KEYWORDS` without it.

`KEYWORDS` maps a pattern to the words at whose start it must match; the empty pattern asks for the word alone.
Every repetition in these patterns is bounded or possessive, so they run in linear time.
"""
