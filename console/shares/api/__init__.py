"""The REST routes of fair share."""

from ninja import Router

from console.shares.api import priorities, standings

router = Router()
router.add_router("", standings.router)
router.add_router("", priorities.router)
