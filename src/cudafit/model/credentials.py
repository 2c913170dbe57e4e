"""Finds tokens and passwords in text, and puts a placeholder in their stead.

The token forms are those that their issuers document. No kept library is used for them:
detect-secrets imports requests, which alone takes longer than a whole `check`.
"""

import re

PLACEHOLDER = "redacted"

_TOKENS = (
    ("hf_ api_org_", r"hf_[A-Za-z0-9]{30,}|api_org_[A-Za-z0-9]{30,}"),  # Hugging Face
    ("gh github_", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"),  # GitHub
    ("gl", r"gl(?:pat|dt|rt|ptt|cbt)-[\w.-]{20,}"),  # GitLab
    ("sk-", r"sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})"),  # Model APIs
    ("akia asia", r"(?:AKIA|ASIA)[A-Z0-9]{16}"),  # AWS
    ("aiza ya29", r"AIza[\w-]{35}|ya29\.[\w.-]{20,}"),  # Google
    ("nvapi-", r"nvapi-[\w-]{30,}"),  # NVIDIA NGC
    ("pypi- npm_ dckr_", r"pypi-Ag[\w-]{30,}|npm_[A-Za-z0-9]{36}|dckr_pat_[\w-]{20,}"),
    ("xox", r"xox[abeprs]-[\w-]{10,}"),  # Slack
    ("gsk_ r8_ wandb_", r"(?:gsk|r8|wandb_v1)_\w{30,}"),  # Groq, Replicate, W&B
    ("dapi", r"dapi[0-9a-f]{32}"),  # Databricks
    ("eyj", r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),  # A JSON Web Token
)
# A reference to a variable is not the secret itself.
_REFERENCE = r"(?!\$[{(]?\w|%\w+%)"
_ASSIGNED = r"""\\?["']?\]? {0,9}[:=] {0,9}\\?["']?"""
_KEY = r"(?:token|secret|credentials?|(?:api|access|secret|private|account)[_ -]?key)"
_REST = r"""[^\s&"'\\]+"""
# In each, group 1 stays and the rest of the match goes. Compiling them all takes longer than some
# commands do, so a pattern is tried only on a text that has one of its words, in any case.
_PATTERNS = (
    ("://", r"(://)(?!git@|(?:[^/\s:@]*:)?\$\{\w+\}@)[^/\s]+(?=@)"),
    ("/t/", r"(://[^/\s]+/t/)[^/\s]+"),
    ("slack", r"(://hooks\.slack\.com/services/)[\w/]+"),
    (
        "? &",
        r"(?i)([?&][\w-]{0,30}(?:token|key|secret|password|sig|signature|credential|auth)=)"
        rf"""{_REFERENCE}[^&\s'"#]+""",
    ),
    *((words, rf"(?<![A-Za-z0-9])()(?:{token})") for words, token in _TOKENS),
    (
        "token secret password _key",
        rf"""((?:TOKEN|SECRET|PASSWORD|_KEY)=["']?){_REFERENCE}{_REST}""",
    ),
    (
        "authorization",
        rf"(?i)(authorization{_ASSIGNED}(?:bearer|basic|token) +){_REFERENCE}{_REST}",
    ),
    ("bearer", r"(?i)(\bbearer +)[\w.+/=~-]{20,}"),
    # Logs about language models are full of tokens that are words, and so are short.
    (
        "token secret credential key wandb",
        rf"(?i)({_KEY}{_ASSIGNED}|--[\w-]{{0,20}}{_KEY} +|wandb login +)[\w.+/=~-]{{16,}}",
    ),
    (
        "passw passphrase",
        rf"""(?i)(pass(?:word|wd|phrase)\\?["']? {{0,9}}[:=] {{0,9}}\\?["']){_REFERENCE}"""
        r"""[^"'\\\n]+""",
    ),
    (
        "passw",
        rf"(?i)(--password +(?!-)|passw(?:or)?d(?:=|: +(?=\S{{0,99}}\d))){_REFERENCE}{_REST}",
    ),
    ("-----begin", r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s*)[\w\s+/=\\]+"),
)
_WORDS = [(word, pattern) for words, pattern in _PATTERNS for word in words.split()]


def hide_credentials(text: str) -> str:
    folded = text.casefold()
    for pattern in dict.fromkeys(pattern for word, pattern in _WORDS if word in folded):
        text = re.sub(pattern, rf"\1{PLACEHOLDER}", text)
    return text


def without_credentials(text: str) -> str:
    """For an address that is to stay usable."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
