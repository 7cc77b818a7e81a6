"""How a small model is asked for a program, by `program` and by the planner.

Asked for a plan, such a model chains all the tools. Asked for a program, it aims at the answer.
"""

SHORT = (
    "Solve the task with a short Python program. The functions are already defined: get all data "
    "by calling them, and never make data up. Leave out optional arguments that the task does not "
    "give."
)
SHORT_FORM = "Reply with one block of code and nothing else. End it with final_answer(value)."
NOTES = "Notes from an earlier try:"
WRONG_CALL = "So that argument is wrong. Get the right one from another function first."
