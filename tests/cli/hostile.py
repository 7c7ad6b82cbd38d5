"""A profile whose names are markup, a script and an escape sequence."""

import json

from tests.support import structprof

HOSTILE = '"><img src=x onerror=alert(1)>[bold red]\x1b[2J'


def renamed(recording, folder):
    text = structprof("c2c", "report", "-i", recording, "--format", "json").stdout
    path = folder / "hostile.json"
    path.write_text(text.replace('sent"', json.dumps(HOSTILE)[1:]))
    return str(path)
