"""From the text of a formula to a `Formula`: its syntax tree and terms. No row is read here."""
