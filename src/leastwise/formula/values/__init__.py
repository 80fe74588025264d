"""What a formula's factors stand for, and their values and columns on some rows."""
