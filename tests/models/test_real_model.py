"""Set FLUE_TEST_REAL_MODEL to a model that the Ollama at OLLAMA_HOST serves."""

import os

import pytest

from flue_client import GaveUp, LimitError, ResultError
from flue_client.events import RunFinished, ToolFinished

MODEL = os.environ.get("FLUE_TEST_REAL_MODEL")
HOST = (os.environ.get("OLLAMA_HOST") or "127.0.0.1:11434").removeprefix("http://")


@pytest.mark.skipif(not MODEL, reason="FLUE_TEST_REAL_MODEL is not set")
@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_a_real_model_runs_a_command_and_hands_in_a_typed_result(project, provider):
    os.environ.update(OLLAMA_HOST=HOST, OPENAI_BASE_URL=f"http://{HOST}/v1")
    project.write("answer.txt", "7319\n")
    project.workflow("""
        from pydantic import BaseModel

        class Answer(BaseModel):
            number: int

        # Spelled out, so that a very small model can follow it.
        TASK = (
            'Call the function "bash" with the command "cat answer.txt", and wait for its output. '
            'Your result is {"number": N}, where N is what the command printed.'
        )

        async def run(flue):
            return (await flue.prompt(TASK, result=Answer, tools=["bash"], max_turns=6)).number
    """)
    # Through OpenAI's protocol Ollama samples, whatever temperature the model was made with.
    outcomes = []
    while 7319 not in outcomes and len(outcomes) < (6 if provider == "openai" else 1):
        try:
            outcomes.append(await project.run(model=f"{provider}/{MODEL}"))
        except (ResultError, GaveUp, LimitError) as error:
            outcomes.append(error)
    print(provider, outcomes)
    assert outcomes[-1] == 7319
    assert project.seen(ToolFinished)[0].name == "bash"
    assert project.seen(RunFinished)[0].usage.output_tokens > 0
