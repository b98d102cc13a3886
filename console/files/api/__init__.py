"""The REST routes of files."""

from ninja import Router

from console.files.api import archive, dag_files, outputs, spool, uploads

router = Router()
router.add_router("", uploads.router)
router.add_router("", outputs.router)
router.add_router("", archive.router)
router.add_router("", spool.router)
router.add_router("", dag_files.router)
