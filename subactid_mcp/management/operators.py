import getpass


def operator() -> str:
    """Return who is running a command, as the audit log names them."""
    try:
        return f"command:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return "command"
