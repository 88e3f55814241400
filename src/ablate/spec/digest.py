"""The hash behind ids and the keys of caches."""

import hashlib
import json
from typing import Any


def digest(value: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
