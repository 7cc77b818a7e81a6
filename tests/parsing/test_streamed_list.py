import json

import pytest

from mullover.parsing.streamed_list import StreamedList

A, B = {"id": "a", "args": {"q": '}]"{ 北京', "n": [1, {"x": True}]}}, {"id": "b"}
LIST = json.dumps([A, B], ensure_ascii=False)


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
@pytest.mark.parametrize(
    ("text", "elements"),
    [
        (f'{{"steps": {LIST}, "other": [{{}}]}}', [A, B]),
        (LIST, [A, B]),
        (f'```json\n{{"why": {{"steps": [{{}}]}}, "more": true, steps: {LIST}}}\n```', [A, B]),
        (f'<think>{{"steps": [{{"id": "draft"}}]}}</think>\n{{"steps": {LIST}}}', [A, B]),
        (f'<think>{{"steps": {LIST}}}', []),
        (f'I could write {{"steps": {LIST}}}', []),
        (f'{{"other": {LIST}}}', []),
        (f'{{"steps": {LIST[:-2]}', [A]),
        ('{"steps": [{"id": "b"}, {"id": ?}, {"id": "c"}]}', [B]),
    ],
)
def test_only_whole_elements_of_the_reply_s_own_list_are_given(text, elements, size):
    reader = StreamedList("steps")
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert [each for piece in pieces for each in reader.add(piece)] == elements
