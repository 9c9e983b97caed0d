# These run before the first command. One with `inputs` runs again when those change.
setup:
- run: python3 -m venv --clear ~/.flue-venv && ~/.flue-venv/bin/pip install -q -e '.[dev]' pytest
  inputs:
  - pyproject.toml

# What `setup` may connect to: python, node, rust, go, or a host's name.
setup_network:
- python

# Variables for every command. The model can read them, so put no secret here.
env:
  PYTHONDONTWRITEBYTECODE: '1'

# For the Actions job. Run `flue ci` after a change.
ci:
  setup:
  - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c
    with:
      python-version: 3.x
