"""x86-64, through iced-x86: Capstone takes several kinds of store for loads."""

from iced_x86 import (
    ConditionCode,
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfo,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from structprof.layout.machine.instruction import (
    IMAGE,
    THREAD,
    Comparison,
    Condition,
    Effects,
    Flow,
    Operand,
    Outline,
    Relation,
    Sum,
    Update,
    signed,
)

_NAMES = ["RAX", "RDX", "RCX", "RBX", "RSI", "RDI", "RBP", "RSP", *(f"R{n}" for n in range(8, 16))]
_WHOLE = {getattr(Register, name): number for number, name in enumerate(_NAMES)}
_RBP, _RSP = 6, 7
_CALLER_SAVED = frozenset({0, 1, 2, 4, 5, 8, 9, 10, 11})

_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_IMMEDIATES = {
    OpKind.IMMEDIATE8,
    OpKind.IMMEDIATE32,
    OpKind.IMMEDIATE64,
    OpKind.IMMEDIATE8TO32,
    OpKind.IMMEDIATE8TO64,
    OpKind.IMMEDIATE32TO64,
}
_STRING_REGISTERS = {OpKind.MEMORY_ESRDI: 5, OpKind.MEMORY_SEG_RSI: 4}
_FLOWS = {
    FlowControl.NEXT: Flow.NEXT,
    FlowControl.XBEGIN_XABORT_XEND: Flow.NEXT,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.JUMP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
    FlowControl.RETURN: Flow.RETURN,
}
_UPDATES = {
    getattr(Mnemonic, name): update
    for update, names in {Update.ADD: "ADD SUB INC DEC XADD", Update.BITS: "OR AND BTS BTR"}.items()
    for name in names.split()
}

_HIGH_BYTES = (Register.AH, Register.BH, Register.CH, Register.DH)
_CONDITIONS = {
    code: Condition(relation, holds)
    for relation, codes in {
        Relation.EQUAL: (ConditionCode.E, ConditionCode.NE),
        Relation.BELOW: (ConditionCode.B, ConditionCode.AE),
        Relation.BELOW_OR_EQUAL: (ConditionCode.BE, ConditionCode.A),
        Relation.LESS: (ConditionCode.L, ConditionCode.GE),
        Relation.LESS_OR_EQUAL: (ConditionCode.LE, ConditionCode.G),
        Relation.NEGATIVE: (ConditionCode.S, ConditionCode.NS),
    }.items()
    for code, holds in zip(codes, (True, False), strict=True)
}


class X86:
    stack_pointer = _RSP
    frame_pointer = _RBP
    registers = range(16)
    arguments = (5, 4, 1, 2, 8, 9)
    result = 0
    entry_depth = 8

    def __init__(self) -> None:
        self._infos = InstructionInfoFactory()

    def outline(self, code: bytes, address: int) -> list[Outline]:
        return [
            Outline(one.ip, one.next_ip, _flow(one), one.near_branch_target or None)
            for one in Decoder(64, code, ip=address)
        ]

    def effects(self, code: bytes, address: int) -> Effects:
        instruction = Decoder(64, code, ip=address).decode()
        info = self._infos.info(instruction)
        memory = _operand(instruction, info)
        first, second = _whole(instruction, 0), _whole(instruction, 1)
        flow = _flow(instruction)
        if flow is Flow.CALL:
            return Effects(
                memory, written=_CALLER_SAVED, jumps_to=first, sets_flags=True, uses_stack=True
            )
        if flow is Flow.JUMP:
            return Effects(memory, jumps_to=first)
        if instruction.is_jcc_short_or_near:
            return Effects(branches_if=_CONDITIONS.get(instruction.condition_code))
        changed = (used.register for used in info.used_registers() if used.access in _WRITES)
        whole = (RegisterExt.full_register(register) for register in changed)
        written = frozenset(_WHOLE[register] for register in whole if register in _WHOLE)
        effects = Effects(
            memory,
            _assigns(instruction, first, second),
            written=written,
            sets_flags=bool(instruction.rflags_modified),
            compares=_comparison(instruction),
            multiple_of=_multiple_of(instruction),
            uses_stack=instruction.is_stack_instruction,
        )
        if memory:
            return _with_transfer(effects, memory, instruction.mnemonic, first, second)
        if instruction.condition_code and first is not None and second is not None:
            return effects._replace(selects=(first, second))
        return effects


def _with_transfer(
    effects: Effects, memory: Operand, mnemonic: int, first: int | None, second: int | None
) -> Effects:
    if mnemonic == Mnemonic.MOV and second is not None:
        return effects._replace(stores=((second, 0),))
    if mnemonic not in (Mnemonic.MOV, Mnemonic.ADD) or first is None:
        return effects
    if memory.is_thread_local and memory.in_segment == Sum():  # %fs:0 points to itself
        value = Sum(THREAD, indexed=first if mnemonic == Mnemonic.ADD else None)
        return effects._replace(assigns=((first, value),))
    if mnemonic == Mnemonic.ADD:
        return effects._replace(adds=first)
    return effects._replace(loads=((first, 0),))


def _multiple_of(instruction: Instruction) -> int:
    last = instruction.op_count - 1
    if last < 1 or instruction.op_kind(last) not in _IMMEDIATES:
        return 1
    constant = signed(instruction.immediate(last))
    if not constant or RegisterExt.size(instruction.op0_register) < 4:
        return 1
    if instruction.mnemonic == Mnemonic.AND:  # it can scale an index: `(hash >> 4) & 0xff0`
        return constant & -constant
    return abs(constant) if instruction.mnemonic == Mnemonic.IMUL else 1


def _flow(instruction: Instruction) -> Flow:
    if instruction.mnemonic == Mnemonic.NOP:
        return Flow.PADDING
    return _FLOWS.get(instruction.flow_control, Flow.STOP)


def _whole(instruction: Instruction, operand: int) -> int | None:
    """The operand's number, if it is a 64-bit general register."""
    if operand >= instruction.op_count or instruction.op_kind(operand) != OpKind.REGISTER:
        return None
    return _WHOLE.get(instruction.op_register(operand))


def _comparison(instruction: Instruction) -> Comparison | None:
    if instruction.mnemonic not in (Mnemonic.CMP, Mnemonic.SUB, Mnemonic.TEST, Mnemonic.AND):
        return None
    sides = []
    for operand in range(2):
        kind, register = instruction.op_kind(operand), instruction.op_register(operand)
        if kind == OpKind.REGISTER and register not in _HIGH_BYTES:
            sides.append(Sum(_WHOLE[RegisterExt.full_register(register)]))
        elif kind in _IMMEDIATES:
            sides.append(Sum(None, signed(instruction.immediate(operand))))
        else:
            return None
    is_mask = instruction.mnemonic in (Mnemonic.TEST, Mnemonic.AND)
    return Comparison(sides[0], sides[1], 8 * RegisterExt.size(instruction.op0_register), is_mask)


def _operand(instruction: Instruction, info: InstructionInfo) -> Operand | None:
    for operand in range(instruction.op_count):
        kind, access = instruction.op_kind(operand), info.op_access(operand)
        reads, writes = access in _READS, access in _WRITES
        if not (reads or writes) or (kind != OpKind.MEMORY and kind not in _STRING_REGISTERS):
            continue
        address = _sum(instruction) if kind == OpKind.MEMORY else Sum(_STRING_REGISTERS[kind])
        width = MemorySizeExt.size(instruction.memory_size) or 1
        locked = instruction.has_lock_prefix or instruction.mnemonic == Mnemonic.XCHG
        update = _UPDATES.get(instruction.mnemonic) if writes else None
        found = Operand(address, width, reads, writes, locked, update=update)
        if (segment := instruction.memory_segment) not in (Register.FS, Register.GS):
            return found
        is_ours = segment == Register.FS
        return found._replace(address=None, in_segment=address, is_thread_local=is_ours)
    return None


def _sum(instruction: Instruction) -> Sum | None:
    base, indexed = instruction.memory_base, instruction.memory_index
    offset = signed(instruction.memory_displacement)
    if base == Register.RIP:
        return Sum(IMAGE, offset)
    if any(part != Register.NONE and part not in _WHOLE for part in (base, indexed)):
        return None  # a gather, or 32-bit addressing
    return Sum(_WHOLE.get(base), offset, _WHOLE.get(indexed), instruction.memory_index_scale)


def _assigns(
    instruction: Instruction, first: int | None, second: int | None
) -> tuple[tuple[int, Sum], ...]:
    mnemonic = instruction.mnemonic
    if mnemonic == Mnemonic.LEAVE:
        return ((_RSP, Sum(_RBP, 8)),)
    if instruction.stack_pointer_increment:
        return ((_RSP, Sum(_RSP, instruction.stack_pointer_increment)),)
    last = instruction.op_count - 1
    has_constant = last > 0 and instruction.op_kind(last) in _IMMEDIATES
    constant = signed(instruction.immediate(last)) if has_constant else None
    if first is None:
        # Code that is not position independent takes an address with `mov $address, %edi`.
        target = instruction.op0_register
        if mnemonic == Mnemonic.XOR and target == instruction.op1_register:
            mnemonic, constant = Mnemonic.MOV, 0
        if mnemonic == Mnemonic.MOV and constant is not None and RegisterExt.is_gpr32(target):
            return ((_WHOLE[RegisterExt.full_register(target)], Sum(None, constant)),)
        return ()
    if mnemonic == Mnemonic.LEA:
        value = _sum(instruction)
    elif constant is not None:
        value = _with_constant(mnemonic, first, second, constant)
    else:
        value = _with_register(mnemonic, first, second)
    return () if value is None else ((first, value),)


def _with_constant(mnemonic: int, first: int, second: int | None, constant: int) -> Sum | None:
    match mnemonic:
        case Mnemonic.MOV:
            return Sum(None, constant)
        case Mnemonic.ADD:
            return Sum(first, constant)
        case Mnemonic.SUB:
            return Sum(first, -constant)
        case Mnemonic.SHL:
            return Sum(indexed=first, scale=1 << (constant & 63))
        case Mnemonic.IMUL if second is not None:
            return Sum(indexed=second, scale=constant)
    return None


def _with_register(mnemonic: int, first: int, second: int | None) -> Sum | None:
    match mnemonic:
        case Mnemonic.INC:
            return Sum(first, 1)
        case Mnemonic.DEC:
            return Sum(first, -1)
        case Mnemonic.MOV if second is not None:
            return Sum(second)
        case Mnemonic.ADD if second is not None:
            return Sum(first, indexed=second)
        case Mnemonic.SUB if second is not None:
            return Sum(first, indexed=second, scale=-1)
        case Mnemonic.NEG:
            return Sum(indexed=first, scale=-1)
    return None
