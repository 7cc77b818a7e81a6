"""A user's own pattern on a real server."""


def test_the_debate_is_served_with_its_own_settings(client, endpoint):
    endpoint.script = ["A point."]
    [assistant] = client.assistants.search(graph_id="debate")
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    assert {"rounds", "max_model_calls"} <= schemas["context_schema"]["properties"].keys()
    result = client.runs.wait(None, "debate", input={"task": "Tea?"}, context={"rounds": 2})
    assert (result["answer"], result["usage"]["model_calls"]) == ("A point.", 5)
