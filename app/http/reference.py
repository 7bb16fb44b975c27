"""The API's reference page. It shares the console's origin, so the browser runs only these exact files."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse

# To upgrade, unpack `npm pack swagger-ui-dist@VERSION` and run `openssl dgst -sha384 -binary FILE | base64`.
SWAGGER_UI = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
SCRIPT_HASH = "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"
STYLE_HASH = "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc"

PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Nextbuy's API</title>
<link rel="stylesheet" href="{SWAGGER_UI}/swagger-ui.css" integrity="{STYLE_HASH}" crossorigin>
<div id="swagger-ui"></div>
<script src="{SWAGGER_UI}/swagger-ui-bundle.js" integrity="{SCRIPT_HASH}" crossorigin></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#swagger-ui", deepLinking: true}})</script>
</html>
"""

router = APIRouter()


@router.api_route("/docs", methods=["GET", "HEAD"])
async def show_reference() -> HTMLResponse:
    return HTMLResponse(PAGE)
