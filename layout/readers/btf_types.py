"""BTF entries as types of the model."""

from collections.abc import Sequence
from functools import cached_property

from structprof.btf.kinds import BtfKind
from structprof.btf.table import Btf
from structprof.layout.model import MAX_DEPTH, VOID, Kind, Member, Parameter, Role, Type, underlying
from structprof.layout.readers.alignment import Abi, record_align

_USUAL_CACHELINE = 64


class Decoder(dict[int, Type]):
    """Types by id, each made when it is first asked for."""

    def __init__(self, btf: Btf, pointer_size: int, abi: Abi, stand_ins: set[int]) -> None:
        super().__init__({0: VOID})
        self.btf = btf
        self.pointer_size = pointer_size
        self.abi = abi
        self.stand_ins = stand_ins
        self._depth = 0
        self._natural: dict[int, int] = {}

    def __missing__(self, id_: int) -> Type:
        # Making an alias or an array makes its target. A circle of those ends here, in void.
        if self._depth >= MAX_DEPTH:
            return VOID
        self._depth += 1
        try:
            type_ = self[id_] = self._make(id_)
        finally:
            self._depth -= 1
        return type_

    def _make(self, id_: int) -> Type:
        kind = self.btf.kinds[id_]
        if kind in _MAKERS:
            class_, model_kind = _MAKERS[kind]
            return class_(self, id_, model_kind)
        # A tag such as `__rcu` says nothing of layout.
        return self[self.btf.target(id_)] if kind == BtfKind.TYPE_TAG else VOID

    @cached_property
    def typedef_names(self) -> dict[int, str]:
        """For each type, the first typedef of it."""
        btf, names = self.btf, dict[int, str]()
        for id_ in btf.ids(BtfKind.TYPEDEF):
            target = btf.target(id_)
            if btf.kinds[target] in (BtfKind.CONST, BtfKind.VOLATILE):
                target = btf.target(target)
            names.setdefault(target, btf.name(id_))
        return names

    def implied_align(self, id_: int, end: int, start: int) -> int | None:
        """The alignment that must have been forced on a type for it to leave this gap.

        BTF states none. Like pahole, this takes a cacheline's where that fits as well.
        """
        align = 1 << (start - end).bit_length()
        if start % align or align <= self._natural_align(id_):
            return None
        return align if start % _USUAL_CACHELINE else max(align, _USUAL_CACHELINE)

    def _natural_align(self, id_: int, depth: int = 0) -> int:
        """The alignment of the widest scalar within, or the most that it could be."""
        if id_ not in self._natural:
            self._natural[id_] = 1
            btf, type_ = self.btf, self[id_]
            if isinstance(type_, _Scalar) or id_ in self.stand_ins:
                self._natural[id_] = self.abi.scalar_align(type_.size or 0)
            elif type_.size is not None and depth < MAX_DEPTH:
                is_record = btf.kinds[id_] in (BtfKind.STRUCT, BtfKind.UNION)
                parts = [each[1] for each in btf.members(id_)] if is_record else [btf.target(id_)]
                aligns = [self._natural_align(part, depth + 1) for part in parts]
                self._natural[id_] = max(aligns, default=1)
        return self._natural[id_]


class _Entry(Type):
    size: int | None = None

    def __init__(self, types: Decoder, id_: int, kind: Kind) -> None:
        self._types = types
        self._id = id_
        self.kind = kind
        self.name = types.btf.name(id_)
        self._load(types, id_)

    def _load(self, types: Decoder, id_: int) -> None:
        """Set what is wanted of nearly every type of the kind."""


class _Declaration(_Entry):
    def _load(self, types: Decoder, id_: int) -> None:
        if types.btf.flag(id_):
            self.kind = Kind.UNION


class _Scalar(_Entry):
    align: int | None = None

    def _load(self, types: Decoder, id_: int) -> None:
        self.size = types.pointer_size if self.kind is Kind.POINTER else types.btf.size(id_)
        self.align = types.abi.scalar_align(self.size)


class _Integer(_Scalar):
    def _load(self, types: Decoder, id_: int) -> None:
        super()._load(types, id_)
        self.first_bit, self.width = types.btf.integer_bits(id_)


class _Pointer(_Scalar):
    @property
    def target(self) -> Type:
        return self._types[self._types.btf.target(self._id)]


class _Enum(_Scalar):
    @property
    def enumerators(self) -> Sequence[tuple[str, int]]:
        return self._types.btf.enumerators(self._id)

    @property
    def typedef_name(self) -> str:
        return "" if self.name else self._types.typedef_names.get(self._id, "")


class _Alias(_Entry):
    """A typedef or a qualifier."""

    target: Type = VOID

    def _load(self, types: Decoder, id_: int) -> None:
        self.target = types[types.btf.target(id_)]
        self.size = self.target.size

    @property
    def align(self) -> int | None:
        return self.target.align


class _Array(_Alias):
    count: int | None = None

    def _load(self, types: Decoder, id_: int) -> None:
        super()._load(types, id_)
        length = types.btf.array_length(id_)
        self.count = length or None  # BTF cannot tell `[0]` from `[]`
        if self.size is not None:
            self.size *= length


class _Function(_Entry):
    """A prototype, or a function that bears one."""

    def _load(self, types: Decoder, id_: int) -> None:
        btf = types.btf
        if btf.kinds[id_] == BtfKind.FUNC:
            id_ = btf.target(id_)
        is_sound = btf.kinds[id_] == BtfKind.FUNC_PROTO
        self._result = btf.target(id_) if is_sound else 0
        self._listed = btf.parameters(id_) if is_sound else []

    @property
    def target(self) -> Type:
        return self._types[self._result]

    @property
    def parameters(self) -> Sequence[Parameter]:
        return [Parameter(name, self._types[id_]) for name, id_ in self._listed if id_]

    @property
    def is_variadic(self) -> bool:
        return bool(self._listed) and not self._listed[-1][1]


class _Record(_Entry):
    size: int = 0
    _members: list[Member] | None = None
    _align: int | None = None
    _is_measured = False

    def _load(self, types: Decoder, id_: int) -> None:
        self.size = types.btf.size(id_)

    @property
    def members(self) -> Sequence[Member]:
        if self._members is None:
            self._members = self._read_members()
        return self._members

    def _read_members(self) -> list[Member]:
        types, members, end = self._types, [], 0
        states_widths = types.btf.flag(self._id)
        for name, id_, start, width in types.btf.members(self._id):
            type_ = types[id_]
            bits = 8 * (type_.size or 0)
            if not states_widths and type_.kind in _MAYBE_INTEGERS:
                # Before Linux 5.0, a bit-field had an integer type of its own width.
                integer = underlying(type_)
                if isinstance(integer, _Integer) and integer.width < bits:
                    start, width = start + integer.first_bit, integer.width
            forced = None
            if width and bits:
                unit = start - start % bits
                if unit > end:
                    forced = types.implied_align(id_, end // 8, unit // 8)
                end = unit + bits
            elif bits:
                if start > end:
                    forced = types.implied_align(id_, end // 8, start // 8)
                end = start + bits
            members.append(Member(name, type_, start, width or bits, _FIELD, width > 0, forced))
        self._end = end // 8
        return members

    @property
    def forced_align(self) -> int | None:
        if self.kind is Kind.UNION or not self.members or self._end >= self.size:
            return None
        return self._types.implied_align(self._id, self._end, self.size)

    @property
    def align(self) -> int | None:
        # Marked first, so that a record which holds itself finds None.
        if not self._is_measured and self._id not in self._types.stand_ins:
            self._is_measured = True
            align = record_align(self.size, self.members)
            self._align = align and max(align, self.forced_align or 1)
        return self._align

    @property
    def typedef_name(self) -> str:
        return "" if self.name else self._types.typedef_names.get(self._id, "")


_FIELD = Role.FIELD
_MAYBE_INTEGERS = frozenset({Kind.BASE, Kind.TYPEDEF, Kind.CONST, Kind.VOLATILE})

_MAKERS: dict[int, tuple[type[_Entry], Kind]] = {
    BtfKind.INT: (_Integer, Kind.BASE),
    BtfKind.FLOAT: (_Scalar, Kind.BASE),
    BtfKind.PTR: (_Pointer, Kind.POINTER),
    BtfKind.ARRAY: (_Array, Kind.ARRAY),
    BtfKind.STRUCT: (_Record, Kind.STRUCT),
    BtfKind.UNION: (_Record, Kind.UNION),
    BtfKind.FWD: (_Declaration, Kind.STRUCT),
    BtfKind.ENUM: (_Enum, Kind.ENUM),
    BtfKind.ENUM64: (_Enum, Kind.ENUM),
    BtfKind.TYPEDEF: (_Alias, Kind.TYPEDEF),
    BtfKind.CONST: (_Alias, Kind.CONST),
    BtfKind.VOLATILE: (_Alias, Kind.VOLATILE),
    BtfKind.RESTRICT: (_Alias, Kind.RESTRICT),
    BtfKind.FUNC: (_Function, Kind.FUNCTION),
    BtfKind.FUNC_PROTO: (_Function, Kind.FUNCTION),
}
