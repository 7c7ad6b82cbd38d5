"""Writing a result to a file."""

import os
import tempfile
from pathlib import Path

from structprof.errors import StructprofError


def save_text(path: str, text: str) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
            Path(path).write_text(text, encoding="utf-8")
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
    except OSError as error:
        raise StructprofError(f"cannot write {path}: {error.strerror}; choose another") from None
