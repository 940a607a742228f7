"""What the sections of the settings share."""

from typing import Annotated

import msgspec

MAX_HOURS = 24 * 366
Hours = Annotated[float, msgspec.Meta(gt=0, le=MAX_HOURS)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SecretName(Section, frozen=True):
    secret: str
