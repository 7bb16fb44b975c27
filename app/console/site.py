"""Every page of the console."""

from fastapi import APIRouter

from app.console import catalogue, experiments, models, overview, playground, shopper, sign_in

router = APIRouter()
for module in (sign_in, overview, models, shopper, catalogue, experiments, playground):
    router.include_router(module.pages)
