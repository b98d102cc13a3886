"""The REST routes of jobs."""

from ninja import Router

from console.jobs.api import actions, events, interactive, queries, search, why

router = Router()
router.add_router("", search.router)  # first, or /jobs/{job_id} would match /jobs/search
router.add_router("", queries.router)
router.add_router("", actions.router)
router.add_router("", events.router)
router.add_router("", interactive.router)
router.add_router("", why.router)
