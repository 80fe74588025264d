"""The public calls and the objects that they return: a thin layer over plain records."""
