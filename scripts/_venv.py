"""What the scripts share: a .venv that holds the current requirements."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def prepare(requirements: str) -> None:
    """Create .venv if need be, and install into it if the requirements have changed."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
    os.chdir(ROOT)
    if not PYTHON.exists():
        _create()
    # Every file counts, since one includes another.
    wanted = b"".join(path.read_bytes() for path in sorted(ROOT.glob("requirements*.txt")))
    digest = hashlib.sha256(wanted).hexdigest()
    stamp = VENV / f"{requirements}.installed"
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Installing {requirements} into .venv ...", file=sys.stderr)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "-r", requirements]):
        sys.exit(f"pip could not install {requirements}: its message is above.")
    stamp.write_text(digest)


def _create() -> None:
    if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
        # Half a venv would pass for a whole one next time.
        shutil.rmtree(VENV, ignore_errors=True)
        sys.exit("Could not create .venv. On Debian and Ubuntu, install python3-venv.")


def become(module: str) -> None:
    """Replace this process with `python -m module`, passing the arguments on."""
    os.execv(PYTHON, [PYTHON, "-m", module, *sys.argv[1:]])
