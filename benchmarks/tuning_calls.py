"""Requests for one call of a web service, for tuning. They are model-written, and no figure is
reported from them.

A case is a request, a tool's name and the possible values of each argument, where "" allows
leaving it out. An argument that is not listed must be left out, or have its default.
"""


def _tool(description, required, **parameters):
    schema = {"type": "object", "properties": parameters, "required": required.split()}
    return {"description": description, "parameters": schema}


def _arg(kind, description, **more):
    return {"type": kind, "description": description, **more}


def _text(description, **more):
    return _arg("string", description, **more)


TOOLS = {
    "find_trains": _tool(
        "Searches for trains between two stations.",
        "origin destination",
        origin=_text("The city of departure with its country code, such as 'Lyon (FR)'."),
        destination=_text("The city of arrival with its country code, such as 'Turin (IT)'."),
        day=_text("The day of travel, as DD/MM/YYYY. Today if omitted.", default=None),
        passengers=_arg("integer", "How many people travel.", default=1),
        seat_class=_text("The class of seat.", enum=["first", "second", "any"], default="any"),
    ),
    "create_ticket": _tool(
        "Opens a ticket in the help desk.",
        "subject",
        subject=_text("The ticket's subject line."),
        priority=_arg("integer", "From 1 (most urgent) to 4.", enum=[1, 2, 3, 4], default=3),
        assignee=_text("The e-mail address of the agent, e.g. 'sam@example.com'.", default=""),
        queue=_text("The queue's identifier, such as 'IT-OPS'.", default="GENERAL"),
        notify=_arg("boolean", "Whether to e-mail the reporter.", default=False),
    ),
    "query_logs": _tool(
        "Returns log lines of a service.",
        "service",
        service=_text("The service's name."),
        level=_text("The lowest level.", enum=["DEBUG", "INFO", "WARN", "ERROR"], default="INFO"),
        window=_arg("integer", "How far back to look, in seconds.", default=300),
        contains=_text("Only lines with this text, for example 'timeout'.", default=None),
        cursor=_text("The cursor from the previous page.", default=None),
        limit=_arg("integer", "The most lines to return.", default=50),
    ),
    "send_payment": _tool(
        "Sends money to a saved payee.",
        "payee amount currency",
        payee=_text("The payee's name."),
        amount=_arg("integer", "The amount in the smallest unit, such as cents."),
        currency=_text("The ISO 4217 code of the currency."),
        memo=_text("A note for the payee, such as 'Invoice 12'.", default=""),
        execute_on=_text("The date of the transfer, as YYYY-MM-DD.", default=None),
    ),
    "air_quality": _tool(
        "Gives the air quality of a place.",
        "place",
        place=_text("The place in English, in the form 'Town, Country', e.g. 'Porto, Portugal'."),
        scale=_text("The index to use.", enum=["us_aqi", "eu_caqi"], default="us_aqi"),
        language=_text("A two-letter code for the language of the report.", default="en"),
    ),
    "translate": _tool(
        "Translates a text.",
        "text target",
        text=_text("The text to translate."),
        target=_text("The ISO 639-1 code of the target language."),
        source=_text("The code of the source language. Detected if omitted.", default="auto"),
        glossary_id=_text("The id of a glossary.", default=None),
    ),
    "search_jobs": _tool(
        "Searches job postings.",
        "",
        title=_text("The job title.", default=None),
        region=_text("The US state, as its two-letter abbreviation.", default=None),
        remote=_arg("boolean", "Only remote jobs.", default=False),
        min_salary=_arg("integer", "The lowest yearly salary in dollars.", default=0),
        skills=_arg("array", "Required skills.", items={"type": "string"}, default=[]),
        company=_text("The employer, such as 'Acme'.", default=None),
    ),
    "set_device": _tool(
        "Changes the state of a device in the home.",
        "room state",
        room=_text("The room.", enum=["kitchen", "bedroom", "study", "hall"]),
        state=_arg(
            "object",
            "The settings to change.",
            properties={
                "power": _text("On or off.", enum=["ON", "OFF"]),
                "brightness": _arg("number", "From 0.0 to 1.0."),
                "colour": _text("A hex colour, such as '#00FF00'."),
            },
        ),
    ),
    "book_room": _tool(
        "Books a meeting room.",
        "start minutes",
        start=_text("The start, in the format 'YYYY-MM-DD HH:MM', on a 24-hour clock."),
        minutes=_arg("integer", "The length in minutes."),
        attendees=_arg("array", "The attendees' names.", items={"type": "string"}, default=[]),
        building=_text("The building, such as 'North Tower'.", default="any"),
        time_zone=_text("An IANA time zone, such as 'Europe/Oslo'.", default="UTC"),
    ),
    "ask_manual": _tool(
        "Looks a question up in the product's manual.",
        "topic",
        topic=_text("The topic.", enum=["billing", "accounts", "shipping", "returns"]),
        version=_text("The manual's version, such as '2.1'.", default="latest"),
    ),
}

CASES = [
    ("Any trains from Munich to Vienna on March 4th, 2027?", "find_trains",
     {"origin": ["Munich (DE)"], "destination": ["Vienna (AT)"], "day": ["04/03/2027"]}),
    ("My wife and I want to go first class from Madrid to Seville.", "find_trains",
     {"origin": ["Madrid (ES)"], "destination": ["Seville (ES)"], "passengers": [2],
      "seat_class": ["first"]}),
    ("how do i get from brussels to amsterdam by rail", "find_trains",
     {"origin": ["Brussels (BE)"], "destination": ["Amsterdam (NL)"]}),
    ("Please open a ticket titled 'Printer jams'.", "create_ticket", {"subject": ["Printer jams"]}),
    ("This is as urgent as it gets: file 'VPN is down' and give it to lee@corp.example.",
     "create_ticket",
     {"subject": ["VPN is down"], "priority": [1], "assignee": ["lee@corp.example"]}),
    ("新建一个工单，主题是“无法登录”，并通知报告人。", "create_ticket",
     {"subject": ["无法登录"], "notify": [True]}),
    ("Show me what checkout has logged.", "query_logs", {"service": ["checkout"]}),
    ("Were there errors in the gateway service in the last two hours?", "query_logs",
     {"service": ["gateway"], "level": ["ERROR"], "window": [7200]}),
    ("I need 10 lines from auth that mention 'expired'.", "query_logs",
     {"service": ["auth"], "contains": ["expired"], "limit": [10]}),
    ("Pay Nora Quinn 45.50 euros.", "send_payment",
     {"payee": ["Nora Quinn"], "amount": [4550], "currency": ["EUR"]}),
    ("Could you send twenty pounds to Ade on 2 May 2027, with the note 'lunch'?", "send_payment",
     {"payee": ["Ade"], "amount": [2000], "currency": ["GBP"], "memo": ["lunch"],
      "execute_on": ["2027-05-02"]}),
    ("Is the air clean in Nairobi today?", "air_quality", {"place": ["Nairobi, Kenya"]}),
    ("成都今天空气怎么样？", "air_quality", {"place": ["Chengdu, China"], "language": ["", "zh"]}),
    ("I'm going running in Krakow. How is the smog there, on the European index?", "air_quality",
     {"place": ["Krakow, Poland", "Kraków, Poland"], "scale": ["eu_caqi"]}),
    ("¿Qué tal está el aire en Lima?", "air_quality",
     {"place": ["Lima, Peru"], "language": ["", "es"]}),
    ("How do you say 'good luck' in Japanese?", "translate",
     {"text": ["good luck"], "target": ["ja"], "source": ["", "en"]}),
    ("把“明天见”翻译成德语", "translate",
     {"text": ["明天见"], "target": ["de"], "source": ["", "zh"]}),
    ("Are there any jobs in Oregon?", "search_jobs", {"region": ["OR"]}),
    ("I want to work from home as a data analyst for at least 90k.", "search_jobs",
     {"title": ["data analyst"], "remote": [True], "min_salary": [90000]}),
    ("Find me something in Texas that uses Rust and SQL.", "search_jobs",
     {"region": ["TX"], "skills": [["Rust", "SQL"]]}),
    ("What openings are there?", "search_jobs", {}),
    ("Lights off in the kitchen, please.", "set_device",
     {"room": ["kitchen"], "state": [{"power": ["OFF"]}]}),
    ("把卧室的灯调到百分之三十", "set_device",
     {"room": ["bedroom"], "state": [{"power": ["", "ON"], "brightness": [0.3]}]}),
    ("Make the study's lamp pure red.", "set_device",
     {"room": ["study"], "state": [{"power": ["", "ON"], "colour": ["#FF0000"]}]}),
    ("Book a room for an hour and a half from 3 pm on 9 June 2027.", "book_room",
     {"start": ["2027-06-09 15:00"], "minutes": [90]}),
    ("Ivy, Tom and Raj need a room on 2027-01-12 from 9:30 to 10:15, Tokyo time.", "book_room",
     {"start": ["2027-01-12 09:30"], "minutes": [45], "attendees": [["Ivy", "Tom", "Raj"]],
      "time_zone": ["Asia/Tokyo"]}),
    ("I forgot my password, what now?", "ask_manual", {"topic": ["accounts"]}),
    ("The shoes don't fit. Can I send them back?", "ask_manual", {"topic": ["returns"]}),
    ("why was I charged twice", "ask_manual", {"topic": ["billing"]}),
    ("我的包裹多久能到？", "ask_manual", {"topic": ["shipping"]}),
]  # fmt: skip
