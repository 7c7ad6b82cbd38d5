from structprof.c2c.record import timer
from structprof.c2c.record.events import Plan
from structprof.c2c.record.machine import Machine
from structprof.c2c.record.options import Sampling, Target


def settled_plan(target: Target, sampling: Sampling, machine: Machine) -> Plan:
    return Plan(timer.NAME, tuple(timer.events(sampling, machine)))
