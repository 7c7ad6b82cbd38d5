"""Changes to bytes, to text and to trees of values."""

import copy
import re

EDGES = sorted({n + d for b in (0, 3, 6, 7, 8, 15, 16, 24, 31, 32, 40, 56, 62, 63, 64)
                for n in [1 << b] for d in (-1, 0, 1)})  # fmt: skip

_ODD_TEXTS = ["", " ", ".", "..", "/", "[", "]", "[i]", "[9]", "{", "{}", "::", "<", "+0x", "\0"]
_ODD_TEXTS += ["\n", "\x1b[2J", "é", "\udc80", "\ud800", "٣", "²", "%s", "\\", "'", '"', "a" * 5000]
_ODD_NUMBERS = [*EDGES, -1, -8, -(1 << 63), 10**30, 10**400]
_ODD_FRACTIONS = [0.0, -1.0, 1.0, 2.0, 1e-320, 1e308, float("inf"), float("nan")]
_TOKEN = re.compile(r'\w+|"[^"\n]*"|\s+|.', re.S)


class Mutator:
    """`engine` is libFuzzer's own mutation, which knows what the parser compared its input with."""

    def __init__(self, chance, engine=None):
        self.chance = chance
        self._engine = engine

    def number(self, old, width):
        pick = self.chance.choice
        near = old + pick([-64, -8, -4, -1, 1, 4, 8, 64])
        flipped = old ^ 1 << self.chance.randrange(8 * width)
        new = pick([pick(EDGES), -pick(EDGES), near, flipped, self.chance.randrange(80)])
        return new % (1 << 8 * width)

    def field(self, data, at, width):
        old = int.from_bytes(data[at : at + width], "little")
        return patched(data, at, self.number(old, width).to_bytes(width, "little"))

    def binary(self, data, align=1):
        """Most changes keep the length, and so leave the rest readable."""
        chance = self.chance
        if len(data) < 8:
            return data + chance.randbytes(8)
        reach = min(len(data), chance.choice([64, len(data), len(data), len(data)]))
        at, other = chance.randrange(0, reach, align), chance.randrange(0, len(data), align)
        width = chance.choice([1, 1, 1, 2, 4, 8] if align == 1 else [1, 2, 4, align, align])
        how = chance.random()
        if how < 0.15 and self._engine:
            window = data[at : at + 64]
            return patched(data, at, self._engine(window, len(window)))
        if how < 0.65:
            return self.field(data, at + chance.randrange(0, max(align, width), width), width)
        if how < 0.87:
            return patched(data, at, data[other : other + chance.choice([width, 4, 12])])
        if how < 0.92:  # an endless or enormous LEB128
            return patched(data, at, b"\xff" * chance.choice([4, 9, 20]) + chance.randbytes(1))
        piece = data[at : at + align * chance.randint(1, 12)]
        repeated = data[:at] + piece * chance.choice([0, 2, 300]) + data[at + len(piece) :]
        return chance.choice([data[:at], repeated, repeated])

    def text(self, data, words=()):
        chance = self.chance
        if self._engine and chance.random() < 0.2:
            return self._engine(data, len(data) + 32)
        tokens = _TOKEN.findall(data.decode(errors="surrogateescape")) or [""]
        at = chance.randrange(len(tokens))
        run = "".join(tokens[at : at + chance.randint(1, 6)])
        alike = [one for one in (*tokens, *words) if _class(one) == _class(tokens[at])]
        if tokens[at].isdigit():
            alike = [form(abs(n)) for n in _ODD_NUMBERS for form in (str, hex)]
        others = [*words, *tokens]
        tokens[at] = chance.choice(
            [
                *chance.choices(alike, k=4),
                chance.choice(others),
                chance.choice(others) + tokens[at],
                chance.choice([one for one in _ODD_TEXTS if one != "\ud800"]),
                run * chance.choice([0, 1, 1, 2, 400]) + tokens[at] * chance.randint(0, 1),
            ]
        )
        return "".join(tokens).encode(errors="surrogateescape")

    def document(self, data, parse, spell, is_sound=None):
        """Mostly as a tree, so that it still parses."""
        if self.chance.random() < 0.05:
            return self.text(data)
        try:
            tree = parse(data.decode())
            self._tree(tree, is_sound if self.chance.random() < 0.85 else None)
            return spell(tree).encode()
        except (ValueError, RecursionError):
            return self.text(data)

    def _tree(self, tree, is_sound):
        """Changes a value, or all under one key. Those that pass `is_sound` come many at once."""
        chance, by_key = self.chance, {}
        for holder, index, key in _slots(tree):
            by_key.setdefault(key, []).append((holder, index))
        everywhere = [slot for slots in by_key.values() for slot in slots]
        for _ in range(chance.choice([3, 12, 30]) if is_sound and by_key else bool(by_key)):
            slots = by_key[chance.choice(list(by_key))]
            holder, index = chance.choice(slots)
            if not is_sound and chance.random() < 0.05:
                del holder[index]
                return
            new = self._other(holder[index], chance.choice([slots, slots, everywhere]))
            changed = slots if chance.random() < 0.3 else [(holder, index)]
            before = [holder[index] for holder, index in changed]
            for holder, index in changed:
                holder[index] = copy.deepcopy(new)
            if is_sound and not is_sound(tree, new):
                for (holder, index), old in zip(changed, before, strict=True):
                    holder[index] = old

    def _other(self, old, slots):
        """Mostly of the same type."""
        how = self.chance.random()
        if how < 0.35:  # this makes cycles, namesakes and dangling references
            values = [holder[index] for holder, index in slots]
            return self.chance.choice([v for v in values if old is None or type(v) is type(old)])
        return (
            self.chance.choice([None, None, None, 0, "", [], {}]) if how < 0.5 else self._like(old)
        )

    def _like(self, old):
        pick = self.chance.choice
        if isinstance(old, bool):
            return not old
        if isinstance(old, float):
            return pick(_ODD_FRACTIONS)
        if isinstance(old, str):
            odd, cut = pick(_ODD_TEXTS), self.chance.randint(0, len(old))
            return pick([odd, old[:cut], old[:cut] + odd + old[cut:], old + odd])
        if isinstance(old, list):
            return pick([[], old[:1], old[1:], old[::-1], old + old[:1], (old * 2)[:50]])
        if isinstance(old, dict):
            values = list(old.values())
            renamed = {self._like(key): value for key, value in old.items()}
            return pick([{}, dict(zip(old, values[::-1], strict=True)), renamed])
        near = old if isinstance(old, int) else 0
        return pick([pick(_ODD_NUMBERS), 0, near + pick([-8, -1, 1, 3, 8, 64])])


def patched(data, at, new):
    """The same length as before."""
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def _class(token):
    return token[:1].isalpha(), token[:1] == '"', token.isspace()


def _slots(tree):
    """Each value's holder, its index there, and the last keys on the way to it."""
    waiting = [(tree, ())]
    while waiting:
        holder, keys = waiting.pop()
        if isinstance(holder, dict | list):
            for index in holder if isinstance(holder, dict) else range(len(holder)):
                key = (*keys, index if isinstance(holder, dict) else "[]")[-3:]
                yield holder, index, key
                waiting.append((holder[index], key))
