"""One module or small package per stage. No stage imports another."""
