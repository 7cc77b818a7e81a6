import pytest

from mullover import Profile, tree_of_thoughts
from mullover.tools import game24

ONE_ROUND = {"max_depth": 2, "min_score": 1, "branches": 1}


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        *[(text, 0.7) for text in ("7", "7/10", "0.7", "70%", "**7**", "7 out of 10", "7分")],
        *[
            (text, 0.7)
            for text in ('{"score": 7}', '{"score": "7/10"}', "评分：7", "7 - a fair start")
        ],
        ("Step 2 of 3 uses 10 and 4.\nScore: 7.", 0.7),
        ("1", 0.1),
        ("10", 1),
        *[(text, None) for text in ("sure", "Not promising", "有希望", "It passes 9/10 tests.")],
        *[(text, None) for text in ("Score: 7 or 8", "Score: 2\nScore: 9")],
        *[
            (text, None)
            for text in ("Hmm.", "85", "-3", "10 + 14 = 24", '{"score": 1', "Sure, here it is")
        ],
    ],
)
def test_scores_are_read_unambiguously(reply, score, serve):
    evaluator = serve(reply)
    graph = tree_of_thoughts(serve("An idea").model(), evaluator=evaluator.model())
    tree = graph.invoke({"task": "Go"}, context=ONE_ROUND | {"max_nodes": 2})["tree"]
    assert tree["nodes"][1]["score"] == score
    assert evaluator.answered == (2 if score is None else 1)


def test_a_proposal_sees_the_whole_path_and_the_answer_must_pass(serve, invoke):
    model = serve({"thoughts": ["First"]}, "1. Second", "Draft", "unused")
    evaluator = serve("8", "8", "9")
    graph = tree_of_thoughts(model.model(), evaluator=evaluator.model())
    result = invoke(graph, "Write", max_depth=2)
    assert (result["status"], result["answer"]) == ("done", "Draft")
    assert model.requests[2].last == "Task: Write\n\nSteps so far:\n1. First\n2. Second"
    for verdict in ("5", "Hmm."):
        model.script, evaluator.script = ["Final Answer: Draft"], [verdict]
        result = invoke(graph, "Write")
        assert (result["status"], result["answer"]) == ("failed", "Draft")


def test_samples_are_averaged_and_votes_are_shares(serve):
    def scores(replies, **settings):
        graph = tree_of_thoughts(serve("- a\n- b").model(), evaluator=serve(*replies).model())
        context = {"max_nodes": 3, "max_concurrency": 1, **settings}
        return [
            n["score"] for n in graph.invoke({"task": "Go"}, context=context)["tree"]["nodes"][1:]
        ]

    assert scores(["2", "4", "6", "8"], score_samples=2) == [0.3, 0.7]
    votes = [{"best": 2}, "The best choice is 2", "1", "2"]
    assert scores(votes, scoring="vote", score_samples=4) == [0.25, 0.75]


def test_the_last_calls_go_to_the_first_nodes(serve, invoke):
    graph = tree_of_thoughts(serve("- a\n- b\n- c", "5").model())
    result = invoke(graph, "Go", max_model_calls=3)
    assert [node["score"] for node in result["tree"]["nodes"]] == [None, 0.5, 0.5, None]
    assert (result["status"], result["answer"]) == ("exhausted", "a")


def test_a_models_illegal_steps_never_enter_the_tree(serve):
    steps = "4 * 6 = 25\n9 + 9 = 18\n4 * 6 = 24 (left: 1 1 24)\n1 * 1 = 1\n24 * 1 = 24"
    result = tree_of_thoughts(
        serve(steps).model(), problem=game24(), evaluator=serve("sure").model()
    ).invoke({"task": "1 1 4 6"})
    assert (result["status"], len(result["answer"].splitlines())) == ("done", 3)
    assert not any(
        node["thought"] in ("4 * 6 = 25", "9 + 9 = 18") for node in result["tree"]["nodes"]
    )


def test_a_small_model_s_vote_must_name_a_candidate(serve):
    evaluator = serve({"best": "Take option 2"}, {"best": "1"})
    small = evaluator.model(profile=Profile.small())
    proposer = serve({"thoughts": ["3", "7", "1"]}).model(profile=Profile.small())
    settings = {"max_nodes": 4, "scoring": "vote", "score_samples": 1}
    graph = tree_of_thoughts(proposer, evaluator=small, settings=settings)
    tree = graph.invoke({"task": "Go"})["tree"]
    assert [node["score"] for node in tree["nodes"][1:]] == [0, 0, 1]
    assert evaluator.answered == 2
