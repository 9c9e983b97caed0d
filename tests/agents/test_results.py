from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from flue_client import ConfigError, GaveUp, ResultError
from flue_client.testing import bash, call, finish, give_up


class Verdict(BaseModel):
    confidence: Literal["high", "low"]

    @field_validator("confidence")
    @classmethod
    def is_sure(cls, value):
        if value == "low":
            raise ValueError("look again")
        return value


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Optionals(BaseModel):
    fixed: bool = False


HIGH = Verdict(confidence="high")


@pytest.mark.parametrize(
    ("kind", "sent", "value"),
    [
        (Verdict, {"confidence": "high"}, HIGH),
        (Verdict, '{"confidence": "high"}', HIGH),
        (Verdict, {"verdict": {"confidence": "high"}}, HIGH),
        (Optionals, {"result": {"fixed": True}}, Optionals(fixed=True)),
        (list[int], [1, 2], [1, 2]),
        (list[int], {"items": [1, 2]}, [1, 2]),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (Literal["a", "b"], "b", "b"),
        (int | str, "7", "7"),
        (Verdict | None, None, None),
        (bool, False, False),
        (
            Tree,
            {"name": "a", "children": [{"name": "b"}]},
            Tree(name="a", children=[{"name": "b"}]),
        ),
    ],
)
async def test_returns_a_validated_value(ask, model, kind, sent, value):
    model.script(finish(sent))
    assert await ask(result=kind) == value


async def test_text_comes_back_exactly(ask, model):
    text = '  ```json\n{"a": 1}\n```\n\n'
    model.script(text)
    assert await ask() == text


async def test_field_errors_go_back_to_the_model(ask, model):
    model.script(finish({}), finish({"confidence": "low"}), finish({"confidence": "high"}))
    assert await ask(result=Verdict) == HIGH
    assert "confidence: Field required" in model.requests[1].last
    assert "look again" in model.requests[2].last


async def test_three_corrections_at_most(ask, model):
    model.otherwise = lambda asked: finish({"confidence": "huge"})
    with pytest.raises(ResultError, match="confidence"):
        await ask(result=Verdict)
    assert len(model.requests) == 4


async def test_a_model_that_stops_without_a_result_is_reminded(ask, model):
    model.script("I think so.", [], finish(3))
    assert await ask(result=int) == 3
    assert "no result" in model.requests[1].last


@pytest.mark.parametrize(
    ("beside", "taken"),
    [
        (bash("wc -l README.md"), "second"),
        (call("edit", path="README.md", old="absent", new="x"), "second"),
        (call("write", path="notes.md", content="x"), "first"),
    ],
)
async def test_a_result_is_not_taken_before_the_model_has_seen_what_it_asked_for(
    ask, model, beside, taken
):
    model.script([beside, finish("first")], finish("second"))
    assert await ask(result=Literal["first", "second"]) == taken


async def test_the_model_may_decline(ask, model):
    model.script(give_up("no such file"))
    with pytest.raises(GaveUp, match="no such file"):
        await ask(result=int)


async def test_fields_sent_without_the_result_key_are_taken(ask, model):
    model.script(call("finish", confidence="high"))
    assert await ask(result=Verdict) == HIGH


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"result": object()}, "not a type"),
        ({"max_turn": 3}, "did you mean 'max_turns'"),
        ({"tools": ["bassh"]}, "did you mean 'bash'"),
        ({"tools": "bash"}, "takes a list"),
        ({"effort": "hihg"}, "did you mean 'high'"),
        ({"model": "antropic/x"}, "did you mean 'anthropic'"),
        ({"args": {"f": object()}}, "cannot hold"),
        ({"images": ["nowhere.png"]}, "nowhere.png"),
    ],
)
async def test_a_bad_option_costs_nothing(ask, model, options, said):
    with pytest.raises(ConfigError, match=said):
        await ask(**options)
    assert not model.requests
