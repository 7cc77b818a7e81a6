"""Plans: their steps, their records in a run, and what repairs do to them."""
