"""Types as C spells them."""

from typing import NamedTuple

from structprof.layout.limits import CorruptTypeError
from structprof.layout.model import MAX_DEPTH, Kind, Type

_KEYWORDS = {kind: kind.value for kind in (Kind.STRUCT, Kind.CLASS, Kind.UNION, Kind.ENUM)}
_QUALIFIERS = {
    Kind.CONST: "const",
    Kind.VOLATILE: "volatile",
    Kind.RESTRICT: "restrict",
    Kind.ATOMIC: "_Atomic",
}
_SIGILS = {
    Kind.POINTER: "*",
    Kind.REFERENCE: "&",
    Kind.RVALUE_REFERENCE: "&&",
    Kind.MEMBER_POINTER: "::*",
}
_MAX_PARAMETERS_LENGTH = 1 << 20


class Declarator(NamedTuple):
    """A declaration reads `left prefix NAME suffix`: `char *`, `(*`, NAME, `)(int)`."""

    left: str
    prefix: str
    suffix: str
    core: Type  # the type that `left` names

    def around(self, name: str = "") -> str:
        rest = f"{self.prefix}{name}{self.suffix}"
        return f"{self.left} {rest}" if rest else self.left


class Speller:
    """Spells each type once. The spacing is pahole's, as in `const char  * *`."""

    def __init__(self) -> None:
        self._known: dict[Type, Declarator] = {}

    def declarator(self, type_: Type, depth: int = 0) -> Declarator:
        found = self._known.get(type_)
        if found is None:
            found = self._known[type_] = self._spell(type_, "", depth)
        return found

    def prototype(self, function: Type) -> str:
        """A function's declaration, with the names of its parameters."""
        left, prefix, suffix, _ = self.declarator(function.target)
        return f"{left} {prefix}{function.name}{self._parameters(function, 0)}{suffix}"

    def _spell(self, type_: Type, qualifiers: str, depth: int) -> Declarator:
        if depth > MAX_DEPTH:
            raise CorruptTypeError
        kind = type_.kind
        if kind in _QUALIFIERS:
            # gcc qualifies both an array and its elements.
            if _QUALIFIERS[kind] not in qualifiers:
                qualifiers += f"{_QUALIFIERS[kind]} "
            return self._spell(type_.target, qualifiers, depth + 1)
        if kind is Kind.ARRAY:
            left, prefix, suffix, core = self._spell(type_.target, qualifiers, depth + 1)
            return Declarator(left, prefix, dimension(type_) + suffix, core)
        if kind is Kind.FUNCTION:
            left, prefix, suffix, core = self.declarator(type_.target, depth + 2)
            return Declarator(left, prefix, self._parameters(type_, depth) + suffix, core)
        # Rust names its pointers: `&str`.
        if kind in _SIGILS and not type_.name:
            return self._pointer(type_, qualifiers, depth)
        name = specifier(type_)
        return Declarator(f"{qualifiers}{name} " if qualifiers else name, "", "", type_)

    def _pointer(self, type_: Type, qualifiers: str, depth: int) -> Declarator:
        left, prefix, suffix, core = self.declarator(type_.target, depth + 3)
        sigil = type_.owner.name + _SIGILS[type_.kind]
        if qualifiers:
            sigil += f" {qualifiers}"
        if not suffix:
            return Declarator(f"{left} {sigil.rstrip()}", "", "", core)
        if suffix[0] == ")":
            return Declarator(left, prefix + sigil, suffix, core)
        return Declarator(left, f"{prefix}({sigil}", f"){suffix}", core)

    def _parameters(self, function: Type, depth: int) -> str:
        spelt = [
            self.declarator(type_, depth + 4).around(name) for name, type_ in function.parameters
        ]
        if spelt and function.is_variadic:
            spelt.append("...")
        if sum(map(len, spelt)) > _MAX_PARAMETERS_LENGTH:
            raise CorruptTypeError
        return f"({', '.join(spelt) or 'void'})"


def specifier(type_: Type) -> str:
    """The words for a type that is not derived from another: `struct page`, `size_t`."""
    if type_.kind in _KEYWORDS:
        return f"{_KEYWORDS[type_.kind]} {type_.name or '{...}'}"
    return type_.name or "void"


def dimension(array: Type) -> str:
    return "[]" if array.count is None else f"[{array.count}]"


def type_name(type_: Type) -> str:
    """The type as a cast spells it: `const char *`, `atomic_long[41]`, `void (*)(int)`."""
    try:
        return tidy(Speller().declarator(type_))
    except CorruptTypeError:
        return "<corrupt type>"


def tidy(declarator: Declarator) -> str:
    """A type's name without pahole's spare spaces."""
    text = " ".join(declarator.around().split())
    for loose in ("* *", "* *", " )", " ,"):
        text = text.replace(loose, loose.replace(" ", ""))
    return text if declarator.prefix else text.replace(" [", "[")
