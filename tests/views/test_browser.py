from dataclasses import replace

import pytest
from playwright.sync_api import expect

import mullover
from harness.endpoint import Error, call
from harness.solver import add, solver
from mullover import Problem, Verdict, view

MARKUP = "</title></div><script>document.title='ran'</script><img src=x> 多云 \"'"


def weather(city: str) -> str:
    if city == "Pekin":
        raise ValueError("no such city")
    return MARKUP


def searched(children, goal, **settings):
    """A real search of a tree in which node n leads to `children(n)`."""
    problem = Problem(
        lambda task: "0",
        lambda state, thought: thought.split()[-1],
        lambda state: state == str(goal),
        propose=lambda state: [f"走到 {n}" for n in children(int(state))],
        score=lambda state: 0 if int(state) % 10 == 9 else 0.5,
    )
    return mullover.tree_of_thoughts(problem=problem).invoke({"task": "Go"}, context=settings)


def test_markup_in_a_timeline_stays_text(visit, serve):
    model = serve(call("weather", city="北京"), MARKUP).model()
    page = visit(view(mullover.react(model, [weather]).invoke({"task": MARKUP})).html)
    assert page.locator("script, img").count() == 0
    assert page.locator(".kind").all_inner_texts() == ["action", "observation"]
    for place in ("h1", ".answer .text", ".kind-observation .text"):
        assert page.inner_text(place) == MARKUP
    assert page.inner_text(".costs tr:has-text('reason')").split() == ["reason", "2", "22", "14"]


def test_a_plan_shows_what_a_repair_replaced(visit, serve):
    def step(id_, city, *needs):
        call = {"tool": "weather", "args": {"city": city}}
        return {"id": id_, "description": "天气" * 40 + MARKUP, "depends_on": needs, **call}

    model = serve(
        {"steps": [step("s1", "Oslo"), step("s2", "Pekin", "s1")]},
        {"score": 0, "fault": "plan", "failed_steps": ["s2"], "feedback": "Spell it Beijing."},
        {"steps": [step("s2", "Beijing", "s1")]},
        {"score": 1, "fault": "none", "failed_steps": [], "feedback": ""},
        "Cloudy.",
    ).model()
    page = visit(view(mullover.plan_execute_reflect(model, [weather]).invoke({"task": "?"})).html)
    first, second = (card.bounding_box() for card in page.locator(".plan .node").all())
    assert first["width"] < 220, "text runs out of its card"
    assert first["x"] + first["width"] < second["x"]
    assert page.locator(".plan .edge").count() == 1
    assert page.locator(".plan .track i").count() == 3
    assert page.locator("script, img").count() == 0
    for text in ("Spell it Beijing.", "Pekin", "no such city"):
        assert text in page.inner_text(".repair")


def test_attempts_show_their_lessons(visit, serve):
    verdicts = iter([Verdict(0.2, "Not checked."), True])
    graph = mullover.deliberate(serve(solver).model(), [add], judge=lambda *_: next(verdicts))
    page = visit(view(graph.invoke({"task": "20 plus 22?"})).html)
    first, second = page.locator(".attempts article").all_inner_texts()
    assert "score 0.20" in first and "Add more carefully." in first
    assert "score 1.00" in second and "Lesson" not in second
    assert page.locator(".attempts .given").all_inner_texts() == ["42", "42"]
    assert page.locator(".group .group summary").all_inner_texts() == ["attempt 1", "attempt 2"]


def test_a_tree_of_1000_nodes_can_be_read(visit):
    result = searched(lambda n: range(3 * n + 1, 3 * n + 4), 1450, max_nodes=1000, beam_width=300)
    page = visit(view(result).html)
    boxes = page.eval_on_selector_all(
        "g.node", "all => all.map(g => g.getBoundingClientRect()).map(r => [r.x, r.y, r.height])"
    )
    assert len({(x, y) for x, y, _ in boxes}) == len(result["tree"]["nodes"]) == 1000
    assert min(height for *_, height in boxes) > 18
    assert page.locator("g.is-pruned").count() > 10
    assert len({node.bounding_box()["y"] for node in page.locator("g.path").all()}) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 1120
    page.locator('.overview a[href="#node-999"]').dispatch_event("click")
    expect(page.locator("#node-999")).to_be_in_viewport()


def test_a_tree_deeper_than_the_stack(visit):
    result = searched(lambda n: [n + 10], 10)
    root = result["tree"]["nodes"][0]
    chain = [root | {"id": n, "parent": n - 1, "depth": n} for n in range(1, 1500)]
    page = visit(view(result | {"tree": {"nodes": [root, *chain], "best": 1499}}).html)
    assert page.locator("g.path").count() == 1500


@pytest.fixture
def comparison(serve):
    model = serve(lambda request: Error(401) if "Oops" in request.text else solver(request)).model()
    tasks = [("20 plus 1?", 21), (MARKUP, MARKUP), "Oops"]
    return mullover.compare(tasks, {"direct": "direct", MARKUP: "react"}, model=model, tools=[add])


def test_a_comparison_links_to_each_run(visit, comparison):
    page = visit(view(comparison).html)
    cheap, dear = (point.bounding_box() for point in page.locator(".point circle").all())
    assert cheap["x"] < dear["x"] and cheap["y"] == dear["y"]
    assert page.locator("script, img").count() == 0
    assert page.locator(".runs a").count() == 6
    page.locator(".runs a").nth(1).click()
    assert "add(a=20, b=1)" in page.locator("main:visible").inner_text()
    page.locator("main:visible").get_by_text("All runs").click()
    page.locator(".runs a").last.click()
    assert "Check the API key" in page.locator("main:visible").inner_text()


def test_in_a_notebook_styles_stay_apart_and_links_work(visit, comparison):
    page = visit(f"<style>h1 {{display: none}}</style><p>Mine</p>{view(comparison)._repr_html_()}")
    frame = page.frame_locator("iframe")
    expect(frame.locator("#overview h1")).to_be_visible()
    assert page.evaluate("getComputedStyle(document.body).margin") == "8px"
    frame.locator(".runs a").first.click()
    expect(frame.locator("h1:visible")).to_have_text("20 plus 1?")


@pytest.mark.parametrize("width", [390, 800, 1120])
def test_a_long_comparison_stays_in_view(visit, comparison, width):
    names = ["direct", "cot", "cot,samples=3", "react", "plan", "reflexion"]
    trials = [
        replace(comparison.trials[column % 2], label=name, number=number, grade=grade)
        for number in range(1, 41)
        for column, name in enumerate(names)
        for grade in ["wrong" if number <= column // 4 + 1 else "correct"]
    ]
    setups = dict.fromkeys(names, comparison.setups["direct"])
    page = visit(view(replace(comparison, trials=trials, setups=setups)).html)
    page.set_viewport_size({"width": width, "height": 700})
    assert page.locator(".missed dd").last.locator("a").all_inner_texts() == ["1", "2"]
    dots, labels = (
        [each.bounding_box() for each in page.locator(selector).all()]
        for selector in (".point circle", ".labels text:visible")
    )
    for dot, label in zip(dots, labels, strict=True):
        assert all(0 < box["x"] < width - box["width"] for box in (dot, label))
        assert min(abs(label["x"] + end - dot["x"]) for end in (0, label["width"])) < 35
        assert abs(label["y"] - dot["y"]) < 80
    page.locator("#task-40").scroll_into_view_if_needed()
    page.evaluate("scrollTo(0, 1e6)")
    for part in (".runs th >> nth=0", "#task-40 .asked"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.95)
    if width == 390:
        expect(page.locator("#task-40 a").last).to_be_in_viewport(ratio=0.95)


def test_dark_and_narrow(visit, comparison):
    page = visit(view(comparison).html)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
