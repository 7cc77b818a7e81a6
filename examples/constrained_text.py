"""An open-ended search: the model proposes, votes among its ideas, writes, and checks."""

from mullover import Settings, tree_of_thoughts, tree_to_mermaid

TASK = (
    "Write a story of three sentences. The first ends with 'rain', the second with 'key', "
    "and the third with 'home'."
)

settings = Settings(scoring="vote", score_samples=3, max_depth=2, max_model_calls=30)
result = tree_of_thoughts(settings=settings).invoke({"task": TASK})
print(tree_to_mermaid(result["tree"]))
print(f"\n{result['answer']}\n\n{result['status']} {result['reason']}")
