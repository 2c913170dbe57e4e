"""The user's name, home folder and host name, which a shared report must not reveal."""

import os
import sys

from cudafit.host.host import Host
from cudafit.redaction import Redactor


def redactor(host: Host) -> Redactor:
    def first(*names: str) -> str:
        return next(filter(None, map(host.variables.get, names)), "")

    account, account_home = _account(host)
    user = first("SUDO_USER", "USER", "LOGNAME", "USERNAME") or account
    homes = [home for home in (first("USERPROFILE", "HOME"), account_home) if home]
    # On a cluster the home folder is often a link, and the loader reports its target.
    return Redactor(user, _host_name(host), {*homes, *map(host.real, homes)})


def _host_name(host: Host) -> str:
    if host.windows:
        return host.variables.get("COMPUTERNAME", "")
    if sys.platform == "darwin" and host.platform == "macos":
        return os.uname().nodename
    named = host.text("/proc/sys/kernel/hostname") or host.text("/etc/hostname")
    return (named or host.variables.get("HOSTNAME", "")).strip()


def _account(host: Host) -> tuple[str, str]:
    """A batch job or a container may run without USER and HOME."""
    if sys.platform != "win32" and host.local("/") == "/":
        import pwd

        try:
            entry = pwd.getpwuid(os.getuid())
        except KeyError:
            return "", ""
        return entry.pw_name, entry.pw_dir
    return "", ""
