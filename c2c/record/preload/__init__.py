"""The library that is loaded into a recorded command, and the recorder's side of it."""
