"""The weather for given dates, against a server that refuses what Open-Meteo refuses."""

from datetime import date, timedelta

import pytest

from harness.endpoint import call
from mullover import react
from mullover.tools import weather
from mullover.tools.service import ServiceError
from tests.tools.test_web_tools import clean_environment, open_meteo, server  # noqa: F401

MONDAY = date(2030, 1, 7)


def forecaster(service, today=MONDAY):
    """It snows on Saturdays and Sundays, and is clear on other days."""

    def refuse(reason):
        service.status = 400
        return {"error": True, "reason": reason}

    def reply(request):
        if "latitude" not in (args := request.args):
            return open_meteo(request)
        if "forecast_days" in args and "start_date" in args:
            return refuse("Parameter 'forecast_days' is mutually exclusive with 'start_date'")
        first, last = today, today + timedelta(int(args.get("forecast_days", 7)) - 1)
        if "start_date" in args:
            first, last = (date.fromisoformat(args[key]) for key in ("start_date", "end_date"))
        if last > (limit := today + timedelta(15)):
            since = today - timedelta(93)
            return refuse(f"Parameter 'end_date' is out of allowed range from {since} to {limit}")
        days = [first + timedelta(n) for n in range((last - first).days + 1)]
        codes = [73 if day.weekday() >= 5 else 0 for day in days]
        return {"current": {}, "daily": {"time": list(map(str, days)), "weather_code": codes}}

    return reply


@pytest.fixture
def get_weather(server):  # noqa: F811
    server.reply = forecaster(server)
    return weather(base_url=server.url)


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        ((), ["07: clear", "08: clear", "09: clear"]),
        (("", None), ["07: clear", "08: clear", "09: clear"]),
        (("2030-01-12", "2030-01-13"), ["12: snow", "13: snow"]),
        ((date(2030, 1, 22),), ["22: clear"]),
    ],
)
def test_days(get_weather, dates, days):
    lines = get_weather("北京", *dates).splitlines()[1:]
    assert [line.split(",")[0] for line in lines] == [f"2030-01-{day}" for day in days]


@pytest.mark.parametrize(
    ("dates", "error", "message"),
    [
        (("2030-01-22", "2030-01-23"), ServiceError, "to 2030-01-22.* covers 16 days"),
        (("Saturday",), ValueError, "start_date must be a date as YYYY-MM-DD, not 'Saturday'"),
        (("2030-01-12", "2030-02-30"), ValueError, "end_date must be a date"),
        (("2030-01-13", "2030-01-12"), ValueError, "is before start_date"),
        ((None, "2030-01-12"), ValueError, "Give start_date"),
    ],
)
def test_bad_dates(get_weather, dates, error, message):
    with pytest.raises(error, match=message):
        get_weather("北京", *dates)


def test_a_day_that_the_server_leaves_out_is_named(get_weather, server):  # noqa: F811
    server.reply = open_meteo
    assert "no forecast for 2030-01-03." in get_weather("Paris", "2030-01-01", "2030-01-03")


@pytest.mark.parametrize(
    ("protocol", "reply", "answer"),
    [
        ("auto", call("get_weather", city="Paris"), "Clear"),
        ("brackets", "Action: get_weather[Paris, Texas]", "Action: finish[Clear]"),
        ("text", "Action: get_weather\nAction Input: Paris, Texas", "Final Answer: Clear"),
    ],
)
def test_a_model_may_still_give_only_the_city(get_weather, serve, protocol, reply, answer):
    endpoint = serve(reply, answer)
    react(endpoint.model(), [get_weather], protocol=protocol).invoke({"task": "Weather?"})
    assert "2030-01-09: clear" in endpoint.requests[-1].text
