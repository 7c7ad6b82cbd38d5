"""The Linux kernel as one more program: its code, symbols and types, live or as recorded."""
