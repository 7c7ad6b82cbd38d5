"""Step through `work`, and print what gdb knows at each of its instructions."""

import json

import gdb

# In the order of their DWARF numbers.
REGISTERS = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"]
REGISTERS += [f"r{number}" for number in range(8, 16)]


def register(frame, name):
    return int(frame.read_register(name)) % 2**64


def describe(value):
    """The variable's address, and the words that it starts with."""
    words = []
    is_struct = value.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT
    for part in [value[field] for field in value.type.fields()] if is_struct else [value]:
        try:
            words.append(int(part) % 2**64)
        except gdb.error:
            words.append(None)
    return {"address": value.address and int(value.address), "words": words}


def variables(frame):
    block = frame.block()
    while not block.is_static:
        yield from (symbol for symbol in block if symbol.is_variable or symbol.is_argument)
        block = block.superblock


gdb.execute("break *work")
gdb.execute("run")
bias = gdb.selected_frame().pc()
cfa = register(gdb.selected_frame(), "rsp") + 8
steps = []
while register(frame := gdb.newest_frame(), "rsp") < cfa:
    known = {}
    for symbol in variables(frame):
        try:
            known.setdefault(symbol.name, describe(symbol.value(frame)))
        except gdb.error:
            continue
    registers = [register(frame, name) for name in REGISTERS]
    steps.append({"offset": frame.pc() - bias, "registers": registers, "variables": known})
    gdb.execute("stepi" if "call" not in gdb.execute("x/i $pc", to_string=True) else "nexti")
print("TRACE", json.dumps({"cfa": cfa, "steps": steps}))
