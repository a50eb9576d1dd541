"""An app that talks to the door of a real process, and resends as the docs advise."""

import pytest

from tests.support.harness import Caller, eventually


class CarefulApp(Caller):
    async def insist(self, message):
        """The ended turn in the room, however many 503s come first."""

        async def attempt():
            response = await self.post(message, master_chief=True, external_request_id=message)
            assert response.status_code in (200, 503), response.text
            return response.status_code == 200 and response.json()

        return await eventually(attempt)


@pytest.fixture
async def app(cli):
    caller = CarefulApp(cli.url)
    async with caller.http:
        yield caller
