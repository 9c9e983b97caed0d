"""The shortest loop on Anthropic's SDK: no sandbox, no record and no limits."""

import subprocess
import sys

import anthropic

BASH = {
    "name": "bash",
    "description": "Run a shell command.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}},
}


def bash(command: str) -> str:
    done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return f"{done.stdout.decode(errors='replace')}[exit code {done.returncode}]"


client = anthropic.Anthropic()
messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    reply = client.messages.create(
        model="claude-sonnet-5",
        max_tokens=8000,
        system="Work on the repository.",
        tools=[BASH],
        messages=messages,
        cache_control={"type": "ephemeral"},
    )
    if reply.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": bash(**block.input)}
        for block in reply.content
        if block.type == "tool_use"
    ]
    messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
    messages.append({"role": "user", "content": results})
print(reply.content[0].text)
