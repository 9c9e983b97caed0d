"""Set FLUE_TEST_REAL_MODEL to a model that the Ollama at OLLAMA_HOST serves."""

import os

import pytest

from flue_client.events import RunFinished, ToolFinished

MODEL = os.environ.get("FLUE_TEST_REAL_MODEL")
HOST = (os.environ.get("OLLAMA_HOST") or "127.0.0.1:11434").removeprefix("http://")


@pytest.mark.skipif(not MODEL, reason="FLUE_TEST_REAL_MODEL is not set")
@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_a_real_model_runs_a_command_and_hands_in_a_typed_result(project, provider):
    os.environ.update(OLLAMA_HOST=HOST, OPENAI_BASE_URL=f"http://{HOST}/v1")
    project.write("answer.txt", "7319\n")
    project.workflow("""
        async def run(flue):
            task = "Use the bash tool to run the command `cat answer.txt`. It prints a number."
            return await flue.prompt(task, result=int, tools=["bash"], max_turns=6)
    """)
    assert await project.run(model=f"{provider}/{MODEL}") == 7319
    assert project.seen(ToolFinished)[0].name == "bash"
    assert project.seen(RunFinished)[0].usage.output_tokens > 0
