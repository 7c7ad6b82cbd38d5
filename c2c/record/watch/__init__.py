"""Hardware watchpoints, armed briefly on the cachelines that the timer finds suspect."""
