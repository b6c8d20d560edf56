"""Secrets that confined code gets only as stand-ins, and the hosts to which the well-known ones go."""

import hashlib
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

MARKER = "orkas0"
MIN_STAND_IN = 24

SecretHosts = tuple[str, ...] | None
"""None gives the code the value itself. With no hosts, the user is asked when a request first carries it."""

_WELL_KNOWN = {
    "AIRTABLE_API_KEY": "api.airtable.com",
    "ANTHROPIC_API_KEY": "api.anthropic.com",
    "BRAVE_API_KEY": "api.search.brave.com",
    "CLOUDFLARE_API_TOKEN": "api.cloudflare.com",
    "DEEPSEEK_API_KEY": "api.deepseek.com",
    "ELEVENLABS_API_KEY": "api.elevenlabs.io",
    "EXA_API_KEY": "api.exa.ai",
    "FIGMA_API_KEY FIGMA_ACCESS_TOKEN": "api.figma.com",
    "FIRECRAWL_API_KEY": "api.firecrawl.dev",
    "GEMINI_API_KEY": "generativelanguage.googleapis.com",
    "GH_TOKEN GITHUB_TOKEN GITHUB_PAT GITHUB_PERSONAL_ACCESS_TOKEN": "*.github.com raw.githubusercontent.com",
    "GITLAB_TOKEN GITLAB_PERSONAL_ACCESS_TOKEN": "gitlab.com",
    "GROQ_API_KEY": "api.groq.com",
    "HF_TOKEN HUGGING_FACE_HUB_TOKEN": "*.huggingface.co",
    "LINEAR_API_KEY": "api.linear.app",
    "MISTRAL_API_KEY": "api.mistral.ai",
    "NOTION_API_KEY NOTION_TOKEN": "api.notion.com",
    "OPENAI_API_KEY": "api.openai.com",
    "OPENROUTER_API_KEY": "openrouter.ai",
    "PERPLEXITY_API_KEY": "api.perplexity.ai",
    "REPLICATE_API_TOKEN": "api.replicate.com",
    "SLACK_*_TOKEN SLACK_TOKEN": "*.slack.com",
    "STRIPE_API_KEY STRIPE_SECRET_KEY": "api.stripe.com files.stripe.com",
    "TAVILY_API_KEY": "api.tavily.com",
    "TELEGRAM_BOT_TOKEN": "api.telegram.org",
    "XAI_API_KEY": "api.x.ai",
}
_NAME_OF_NO_TOKEN = re.compile(
    r"^AWS_|^S3_|MINIO|SECRET_ACCESS_KEY|STORAGE_(ACCOUNT_)?KEY"
    r"|(DB|DATABASE|FTP|IMAP|KAFKA|LDAP|MAIL|MONGO|MQ|NEO4J|ORACLE|PG|POSTGRES|REDIS|SMTP|SQL|SSH)"
    r"\w*(PASS|PWD)"
    r"|ENCRYPTION|HMAC|PASSPHRASE|PRIVATE_KEY|SIGNING|(JWT|SESSION|WEBHOOK)_SECRET"
)
_VALUE_OF_NO_TOKEN = re.compile(r"://|^[/~{\[]|[^\x20-\x7e]")
_PUBLIC_PREFIX = re.compile(
    r"sk-(ant-|proj-|or-)?|[spr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox.-|xapp-|ntn_|hf_|tvly-|AIza|"
)


@dataclass(frozen=True)
class GivenSecret:
    name: str
    value: str = field(repr=False)
    hosts: SecretHosts

    @property
    def stand_in(self) -> str:
        """Return what the code gets, with the value's length and well-known prefix, which programs check."""
        prefix = found[0] if (found := _PUBLIC_PREFIX.match(self.value)) else ""
        length = max(len(self.value) - len(prefix), MIN_STAND_IN)
        return prefix + (MARKER + hashlib.shake_128(self.name.encode()).hexdigest(length))[:length]


def proposed_hosts(name: str, value: str) -> SecretHosts:
    """Return where a secret should go. A stand-in cannot serve for a database's password or a signing key."""
    if _NAME_OF_NO_TOKEN.search(name.upper()) or _VALUE_OF_NO_TOKEN.search(value):
        return None
    for names, hosts in _WELL_KNOWN.items():
        if any(fnmatchcase(name.upper(), pattern) for pattern in names.split()):
            return tuple(hosts.split())
    return ()


def describe_hosts(hosts: SecretHosts) -> str:
    if hosts is None:
        return "given as it is"
    return f"sent only to {', '.join(hosts)}" if hosts else "sent only to the hosts that you allow when asked"
