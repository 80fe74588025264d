"""What cells mean: numbers, dates, codes and gaps, and the kind of a column of them."""
