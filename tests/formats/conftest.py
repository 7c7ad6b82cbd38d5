from tests.c2c.fleet.conftest import cli

__all__ = ["cli"]
