"""Every page of the console."""

from fastapi import APIRouter

from app.console import catalogue, experiments, models, overview, playground, shopper, sign_in

MODULES = (sign_in, overview, models, shopper, catalogue, experiments, playground)

router = APIRouter()
for module in MODULES:
    router.include_router(module.pages)
