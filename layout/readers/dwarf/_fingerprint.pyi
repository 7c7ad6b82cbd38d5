class Fingerprints:
    """Hashes of types, with a memory of the latest. Only compiled code can ask for them."""
