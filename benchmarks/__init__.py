"""Races against the peers. Run `make bench`; docs/speed.md explains the method."""
