"""One task on the embedded model whose conversation outgrows the window. Does its summarizer keep
the facts? `max_context` is set low, since the model reads only some 20 to 40 tokens a second."""

import mullover
from mullover.models.embedded import DEFAULT

CODES = {"Oslo": 4817, "Lima": 2093, "Cairo": 7758, "Perth": 3146}
FILLER = "The roof was inspected, the floors were swept, and nothing unusual was seen. " * 3


def main():
    messages = []
    for depot, code in CODES.items():
        report = f"{FILLER}The door code of the {depot} depot is {code}. {FILLER}"
        messages += [("user", report), ("assistant", "Noted.")]
    messages.append(("user", "List the door code of each depot."))
    graph = mullover.chain_of_thought(f"local:{DEFAULT}")
    for mode, chunk in graph.stream(
        {"messages": messages}, context={"max_context": 700}, stream_mode=["custom", "values"]
    ):
        if mode == "custom":
            print(f"{chunk['kind']}: {chunk['text']}", flush=True)
    notes = chunk["compaction"]["notes"]["text"]
    for name, text in (("notes", notes), ("answer", chunk["answer"])):
        found = sum(str(code) in text for code in CODES.values())
        print(f"The {name}, with {found} of {len(CODES)} codes: {text}")
    print(chunk["status"], chunk["usage"]["parts"], f"{chunk['usage']['seconds']:.0f} s")


if __name__ == "__main__":
    main()
