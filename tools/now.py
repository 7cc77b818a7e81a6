"""The date and time."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from mullover.tools.functions import look_up


def now(timezone: str | None = None) -> str:
    """Get the current date and time. timezone is optional, such as Asia/Shanghai."""
    name = (timezone or "").strip()
    moment = datetime.now(UTC).astimezone(_zone(name) if name else None)
    return f"{moment:%A}, {moment.isoformat(' ', 'seconds')} ({moment.tzinfo})"


look_up(now)


def _zone(name: str) -> tzinfo:
    wanted = name.casefold().replace(" ", "_")
    if wanted == "utc":  # Works on a system with no zone database.
        return UTC
    zones = {key.casefold(): key for key in sorted(available_timezones())}
    # Models often give the city alone.
    cities = {key.rpartition("/")[2]: zone for key, zone in zones.items() if key[:4] != "etc/"}
    if key := zones.get(wanted) or cities.get(wanted):
        return ZoneInfo(key)
    raise ValueError(f"Unknown time zone {name[:60]!r}. Use an IANA name, such as Europe/Oslo.")
