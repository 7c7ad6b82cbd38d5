"""A profile's figures, laid over the members of a type."""

import os
from dataclasses import dataclass

from structprof.c2c.profile.keys import declaring_file, member_key, record_key
from structprof.c2c.profile.model import Profile, Verdict
from structprof.layout.model import Member, Type


@dataclass
class MemberHeat:
    reads: int = 0
    writes: int = 0
    contention: float = 0.0  # its part of all the contention seen
    verdict: Verdict | None = None  # None if it is not contended


class Heat:
    """Matches by name, so the profile may come from another build."""

    def __init__(self, profile: Profile) -> None:
        layouts = {layout.id: layout for layout in profile.types}
        # By a record's key, then its declaring file, then a member's key.
        self._heat: dict[str, dict[str | None, dict[str, MemberHeat]]] = {}
        for field in sorted(profile.fields, key=lambda field: -field.contention):
            for type_id, member in field.path:
                if (layout := layouts.get(type_id)) is None:
                    continue
                file = layout.file and os.path.basename(layout.file)
                members = self._heat.setdefault(layout.name, {}).setdefault(file, {})
                heat = members.setdefault(member, MemberHeat())
                heat.reads += field.reads
                heat.writes += field.writes
                heat.contention += field.contention
                heat.verdict = heat.verdict or field.verdict

    def covers(self, record: Type) -> bool:
        return bool(self._members(record))

    def of(self, record: Type, member: Member) -> MemberHeat | None:
        """None if the member was not sampled, which does not show that it is cold."""
        return self._members(record).get(member_key(member))

    def _members(self, record: Type) -> dict[str, MemberHeat]:
        by_file = self._heat.get(record_key(record), {})
        file = declaring_file(record)
        if file is None and len(by_file) == 1:  # BTF knows no files
            return next(iter(by_file.values()))
        return by_file.get(file) or by_file.get(None, {})
