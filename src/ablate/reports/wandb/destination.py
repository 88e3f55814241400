"""Where W&B runs go. This is settled without importing W&B, which could prompt."""

import configparser
import netrc
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ablate.spec.settings import WandbSettings

PUBLIC_SERVER = "https://api.wandb.ai"


@dataclass(frozen=True)
class Destination:
    mode: str
    project: str
    entity: str | None
    server: str

    @property
    def key(self) -> str:
        """What the store notes about a run that has been logged here."""
        if self.mode == "online":
            return f"{urlsplit(self.server).hostname}/{self.entity or ''}/{self.project}"
        return f"offline/{self.project}"


def resolve(settings: WandbSettings) -> Destination:
    server, mode = _own_setting("base_url") or PUBLIC_SERVER, str(settings.mode)
    if mode == "auto":
        mode = _own_setting("mode") or "online"
    if mode != "disabled" and not (mode == "online" and _is_logged_in(server)):
        mode = "offline"
    return Destination(mode, settings.project, settings.entity, server)


def _own_setting(name: str) -> str | None:
    """From the environment, or from the files that `wandb offline` and `wandb login` write."""
    home = Path(os.environ.get("WANDB_CONFIG_DIR") or Path.home() / ".config" / "wandb")
    files = configparser.ConfigParser(interpolation=None, strict=False)
    files.read([home / "settings", Path("wandb/settings"), Path(".wandb/settings")])
    return os.environ.get(f"WANDB_{name.upper()}") or files.get("default", name, fallback=None)


def _is_logged_in(server: str) -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    try:
        return urlsplit(server).netloc in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False
