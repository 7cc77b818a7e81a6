"""What each built-in pattern tells a person or a model who has to choose one, by its name."""

DESCRIPTIONS = {
    "cot": "Reasons step by step, then answers. For maths and logic that need no tools.",
    "react": "Uses its tools one step at a time, and decides each step from the last result. "
    "For look-ups and actions.",
    "plan": "Makes a plan, runs its steps in parallel and repairs what fails. For tasks with "
    "several parts.",
    "tree": "Tries several lines of thought, scores them and follows the best. For puzzles where "
    "the first idea is often wrong.",
    "reflexion": "Answers, has the answer checked, and tries again with what it has learned. For "
    "tasks whose result can be checked.",
    "deliberate": "Compares strategies, carries out the best one and checks the result. It is slow "
    "and costly, for hard tasks.",
    "auto": "Chooses a way of reasoning that suits the task, and moves to a stronger one if that "
    "fails. For any task.",
    "program": "Writes Python that may call its tools, and runs it in a sandbox. For exact "
    "calculation, and for loops over many items.",
    "direct": "Answers at once, with one model call and no tools. For simple questions.",
    "vote": "Solves the task several times, and gives the most common answer. For questions with "
    "one short answer.",
    "cascade": "Tries cheap ways of solving the task first, and stronger ones only if those fail.",
}
