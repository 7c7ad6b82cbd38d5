class Abbrevs:
    """One parsed abbreviation table. Only compiled code can read it."""
