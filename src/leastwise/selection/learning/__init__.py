"""`learn`: from a raw table to the penalised fit that predicts best. Start at `driver`.

`profile`, `subjects` and `wild` examine the rows. `stages` finds curves and pairs in some rows,
`search` has each fold do so, and `assessment` gives the test error.
"""
