"""The weather, from Open-Meteo."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from itertools import zip_longest

from pydantic import BaseModel

from mullover.tools.functions import look_up
from mullover.tools.languages import guess_language
from mullover.tools.regions import folded, spellings
from mullover.tools.service import TIMEOUT, Service, configured

_WMO_CODES = {
    0: "clear", 1: "mostly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "rime fog",
    51: "light drizzle", 53: "drizzle", 55: "heavy drizzle",
    56: "light freezing drizzle", 57: "heavy freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain",
    66: "light freezing rain", 67: "heavy freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light rain showers", 81: "rain showers", 82: "heavy rain showers",
    85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "thunderstorm with light hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip
_FIELDS = {
    "current": "temperature_2m,weather_code,wind_speed_10m",
    "daily": "weather_code,temperature_2m_max,temperature_2m_min",
    "timezone": "auto",
}
_REACH = "The forecast covers 16 days, counting today, and about three months of the past."


class _Place(BaseModel):
    name: str
    latitude: float = 0  # The geocoder leaves out fields that are zero or empty.
    longitude: float = 0
    admin1: str = ""
    admin2: str = ""
    admin3: str = ""
    country: str = ""
    country_code: str = ""


class _Places(BaseModel):
    results: list[_Place] = []


class _Current(BaseModel):
    time: str = "local time unknown"
    weather_code: int | None = None
    temperature_2m: float | None = None
    wind_speed_10m: float | None = None


class _Daily(BaseModel):
    time: list[str] = []
    weather_code: list[int | None] = []
    temperature_2m_min: list[float | None] = []
    temperature_2m_max: list[float | None] = []


class _Forecast(BaseModel):
    current: _Current
    daily: _Daily = _Daily()


def weather(
    *, base_url: str | None = None, geocoding_url: str | None = None, timeout: float = TIMEOUT
) -> Callable[..., str]:
    """Make the tool `get_weather`.

    Args:
        base_url: The forecast server. Default: MULLOVER_WEATHER_URL.
        geocoding_url: The server that finds cities. Default: MULLOVER_GEOCODING_URL, else a
            configured `base_url`.
        timeout: Seconds for one request.
    """
    url = configured(base_url, "MULLOVER_WEATHER_URL")
    places_url = configured(geocoding_url, "MULLOVER_GEOCODING_URL", url)
    forecasts = Service("Open-Meteo", url or "https://api.open-meteo.com", timeout)
    geocoder = Service("Open-Meteo", places_url or "https://geocoding-api.open-meteo.com", timeout)

    # The server knows its own range of dates, and names it when it refuses one.
    dated = replace(forecasts, hints={400: _REACH})

    def get_weather(city: str, start_date: str | None = None, end_date: str | None = None) -> str:
        """Get the weather in a city, now and for three days, or for given dates within 16 days.

        Args:
            city: Its name, and if needed its state or country after a comma.
            start_date: The first day, as YYYY-MM-DD.
            end_date: The last day, as YYYY-MM-DD. By default it is the first.
        """
        dates = _dates(start_date, end_date)
        place, namesakes = _locate(geocoder, city)
        if place is None and namesakes:
            similar = list(dict.fromkeys(map(_where, namesakes)))[:5]
            return f"Could not find [{city}] in that region. Places of that name: {similar}."
        if place is None:
            return f"Could not find a city named [{city}]. Try another spelling or a city nearby."
        params = {"latitude": place.latitude, "longitude": place.longitude, **_FIELDS}
        service, days = (dated, dates) if dates else (forecasts, {"forecast_days": 3})
        forecast = service.get("/v1/forecast", _Forecast, {**params, **days})
        missing = [day for day in dict.fromkeys(dates.values()) if day not in forecast.daily.time]
        note = f"\nThere is no forecast for {' or '.join(missing)}. {_REACH}" if missing else ""
        return _report(place, forecast) + note

    return look_up(get_weather)


def _dates(start: str | None, end: str | None) -> dict[str, str]:
    if not start:
        if end:
            raise ValueError("Give start_date with end_date. For one day, start_date is enough.")
        return {}
    first, last = _day("start_date", start), _day("end_date", end or start)
    if last < first:
        raise ValueError(f"end_date {last} is before start_date {first}.")
    return {"start_date": str(first), "end_date": str(last)}


def _day(name: str, given: str) -> date:
    try:
        return date.fromisoformat(str(given).strip())
    except ValueError:
        raise ValueError(f"{name} must be a date as YYYY-MM-DD, not {given!r:.40}.") from None


def _locate(geocoder: Service, city: str) -> tuple[_Place | None, list[_Place]]:
    """The place that lies in every region which `city` names, and the others of its name."""
    name, *parts = (part.strip(" )）") for part in re.split("[,，、(（]", city.strip()))
    if not name:
        raise ValueError("Give the name of a city.")
    language, regions = guess_language(name), [part for part in parts if folded(part)]
    queries = [name]
    if language == "zh":  # Short names must match exactly, and are listed with or without 市.
        queries.append(name[:-1] if name.endswith("市") else name + "市")
    if regions:  # A small place may not be among the first of its name.
        queries.append(f"{name}, {regions[0]}")
    namesakes: list[_Place] = []
    for query in queries:
        params = {"name": query, "count": 100 if regions else 10, "language": language}
        places = geocoder.get("/v1/search", _Places, params).results
        for districts in (False, True):
            for place in places:
                if all(_lies_in(place, region, districts) for region in regions):
                    return place, []
        namesakes += places
    return None, namesakes


def _lies_in(place: _Place, region: str, districts: bool) -> bool:
    if districts and folded(region) in map(folded, (place.admin2, place.admin3)):
        return True
    names = spellings(region)
    return folded(region) == folded(place.country_code) or any(
        folded(label) in names for label in (place.admin1, place.country)
    )


def _where(place: _Place) -> str:
    return ", ".join(dict.fromkeys(filter(None, (place.name, place.admin1, place.country))))


def _report(place: _Place, forecast: _Forecast) -> str:
    current, daily = forecast.current, forecast.daily
    lines = [
        f"{_where(place)}, now ({current.time}): {_sky(current.weather_code)}, "
        f"{_amount(current.temperature_2m, '°C')}, wind {_amount(current.wind_speed_10m, 'km/h')}."
    ]
    days = zip_longest(
        daily.time, daily.weather_code, daily.temperature_2m_min, daily.temperature_2m_max
    )
    lines += (
        f"{day}: {_sky(code)}, low {_amount(low, '°C')}, high {_amount(high, '°C')}."
        for day, code, low, high in days
        if day
    )
    return "\n".join(lines)


def _sky(code: int | None) -> str:
    return _WMO_CODES.get(-1 if code is None else code, "conditions unknown")


def _amount(value: float | None, unit: str) -> str:
    return "unknown" if value is None else f"{value:g} {unit}"
