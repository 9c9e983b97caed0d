import pytest


@pytest.fixture
def tool(ask, model):
    """Has the model make one call, and gives the result that it is sent."""

    async def use(call, **options):
        model.script(call, "Done.")
        await ask(**options)
        (result,) = model.requests[-1].results
        return result

    return use
