"""Which traffic into a run keeps it from the idle limit."""

import asyncio
from types import SimpleNamespace

from caraway.agent.streams import ports
from caraway.agent.streams.handlers import Handlers
from caraway.protocol.streams import PageReport, Port


def test_a_pages_traffic_is_use_only_until_the_page_reports_for_itself(monkeypatch):
    async def send_a_request(runs, run, request, stream, on_input):
        on_input()

    monkeypatch.setattr(ports, "serve", send_a_request)
    uses = []
    run = SimpleNamespace(outcome=None, started_at=1, suspended=False, note_use=lambda: uses.append(1))
    handlers = Handlers(SimpleNamespace(live={7: run}, seen={7}))

    def is_use(request):
        uses.clear()
        asyncio.run(handlers.serve(request, None))
        return bool(uses)

    poll = Port(run=7, port=80, is_for_page=True)
    assert is_use(poll)
    assert not is_use(PageReport(run=7, was_used=False))
    assert not is_use(poll)
    assert is_use(PageReport(run=7, was_used=True))
    assert is_use(Port(run=7, port=80))
