from datetime import UTC, datetime

import pytest

from mullover.tools import now


@pytest.mark.parametrize("zone", [None, "", "utc", "Asia/Shanghai", "new york"])
def test_gives_the_present_moment(zone: str | None) -> None:
    before = datetime.now(UTC).replace(microsecond=0)
    weekday, _, rest = now(zone).partition(", ")
    moment = datetime.fromisoformat(rest.partition(" (")[0])
    assert before <= moment <= datetime.now(UTC)
    assert weekday == f"{moment:%A}"


def test_names_the_zone() -> None:
    assert now("asia/shanghai").endswith("+08:00 (Asia/Shanghai)")


# Etc/GMT+8 is eight hours behind UTC, the opposite of what "GMT+8" means.
@pytest.mark.parametrize("zone", ["Mars/Olympus", "Asia", "../x", "GMT+8"])
def test_refuses_an_unknown_zone(zone: str) -> None:
    with pytest.raises(ValueError, match="IANA"):
        now(zone)
