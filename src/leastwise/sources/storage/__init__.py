"""Where files are kept, and how their bytes are had."""
