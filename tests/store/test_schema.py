import dataclasses
import json
from pathlib import Path

import pytest

from flue_client import events
from flue_client.core.usage import Usage
from flue_client.store import schema

TESTS = Path(__file__).parents[1]
# Records in users' hands hold these names. Never change or remove one.
RELEASED = """
    RunStarted run_id workflow arguments root dry_run event
    RunFinished status result error usage seconds
    StepStarted kind label inputs parent checkout revision
    StepFinished result error seconds replayed error_type again
    StepsDropped steps
    CheckoutFound commit files ignored
    CheckoutChanged checkout steps versions diff bundle restoring
    MessageAdded message restart paused tokens
    SetupChanged model system instructions tools
    ModelUsed model usage
    ToolStarted call_id name arguments
    ToolFinished call_id name content is_error state
    SessionUsed session data
    CallBegan run_id data
    CallsWithdrawn count
    ConversationCleared calls
    OutputSaved path text
    WriteStarted key quota
    WriteFinished key service action target details answer dry_run
    MapStarted total
    BatchSubmitted id entries
    BatchBilled id
    BatchEntryUsed entry
    StateLoaded values
    StateConflicted values unsaved
    ToolsListed server tools
    Refused request remedy
    Note text warning
"""


def attributes(data_class):
    return {field.name for field in dataclasses.fields(data_class)} - {"step"}


def test_every_event_and_field_is_in_the_schema():
    declared = {
        kind for kind in events.Event.__subclasses__() if kind.__module__ == events.__name__
    }
    stored = {kind: set(fields.values()) for kind, fields in schema.ENTRIES.values()}
    assert stored == {kind: attributes(kind) for kind in declared - set(schema.NOT_STORED)}
    assert set(schema.USAGE.values()) == attributes(Usage)


def test_released_names_stay_and_later_fields_have_defaults():
    for name, *released in map(str.split, RELEASED.strip().splitlines()):
        kind, fields = schema.ENTRIES[name]
        _, event = schema.from_entry(
            {"type": name, "at": 0, "step": None} | {field: {} for field in released}
        )
        assert type(event) is kind and set(released) <= set(fields)


@pytest.mark.parametrize(
    "fixture", ["engine/format-1/journal.jsonl", "agents/conversation-format-1.jsonl"]
)
def test_what_format_1_stored_is_stored_the_same_way(fixture):
    for line in (TESTS / fixture).read_text().splitlines()[1:]:
        assert (
            json.loads(line).items()
            <= schema.to_entry(*schema.from_entry(json.loads(line))).items()
        )


def test_a_renamed_class_and_field_keep_their_stored_names(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Remark(events.Event):
        words: str

    monkeypatch.setitem(schema.ENTRIES, "Note", (Remark, {"text": "words"}))
    monkeypatch.setitem(schema._STORED_NAMES, Remark, "Note")
    entry = schema.to_entry(1.5, Remark("Hello.", step="a-1"))
    assert entry == {"type": "Note", "at": 1.5, "step": "a-1", "text": "Hello."}
    assert schema.from_entry(entry) == (1.5, Remark("Hello.", step="a-1"))
