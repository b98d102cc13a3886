"""The REST routes of files."""

from ninja import Router

from console.files.api import archive, dag_files, followed, outputs, running, spool, uploads

router = Router()
router.add_router("", uploads.router)
router.add_router("", outputs.router)
router.add_router("", followed.router)
router.add_router("", running.router)
router.add_router("", archive.router)
router.add_router("", spool.router)
router.add_router("", dag_files.router)
