"""Other users than root, who cannot enter tmp_path."""

ALICE, BOB, NOBODY = 61001, 61002, 65534


def as_user(user, public, script):
    """The words that run a script as that user. `public` is the fixture of that name."""
    identity = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    environment = ["env", f"PATH={public}:/usr/bin:/bin", f"HOME={public}/home", "LC_ALL=C"]
    return [*identity, *environment, "bash", "-ec", script]
