"""Run by gdb on a Valkey server: prints the address and C type of its lasting heap objects."""

import gdb


def show(pointer):
    if pointer:
        print(
            "census", hex(int(pointer)), pointer.type.strip_typedefs().target().strip_typedefs().tag
        )


def show_table(table):
    show(table)
    if table and table["tables"][0]:
        for number in range(1 << int(table["bucket_exp"][0])):
            show(table["tables"][0] + number)


server = gdb.parse_and_eval("server")
database = server["db"][0]
for one in server["el"], server["clients"], database, gdb.parse_and_eval("DefaultUser"):
    show(one)
for store in database["keys"], database["expires"]:
    show(store)
    show_table(store["hashtables"][0])
show_table(server["commands"])
commands = gdb.parse_and_eval("serverCommandTable")
for number in range(commands.type.range()[1] + 1):
    show(commands[number]["latency_histogram"])
