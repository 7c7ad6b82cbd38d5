"""Limits on input, each far above anything real. docs/limits.md says what happens past them."""

MIB = 1 << 20

# Compressed input may unpack to this, plus a multiple of its own size.
UNPACKED_ANYWAY = 64 * MIB
BINARY_GROWTH = 200  # a file of debug info shrinks up to twentyfold
RECORDING_GROWTH = 2000  # 5 to 50 times; with copies of stacks, a few hundred
UNPACKED_BINARY = 64 << 30

# How often the parts of a binary may use each of its bytes. A table of DWARF's is parsed once for
# each version that shares it, and a name may be the tail of another.
OVERLAP = 8

TYPE_SIZE = 1 << 52  # offsets in bits then fit 64, even added up through every level
TYPE_DEPTH = 200
TYPE_MEMBERS = 200_000  # with those of the records nested in it
NAME_LENGTH = 1 * MIB  # a template's reaches hundreds of kilobytes; a longer name is cut

EVENTS = 1 << 14
CPUS = 1 << 16
LINE_SIZE = 2048  # twice the most that a recording may state, for --double-cl
MEMORY_BLOCKS = 1 << 24
FEATURE_SIZE = 64 * MIB

PROFILE_SIZE = 256 * MIB  # and of a snapshot
JSON_DEPTH = 256
RULES_SIZE = 1 * MIB
RULES_DEPTH = 32
FILTER_LENGTH = 1 << 16
FILTER_TESTS = 500
EVENT_LENGTH = 4096
EVENT_NAME_LENGTH = 200
