"""Adding to the OpenAPI document what FastAPI cannot see: the keys, and the failures."""

from typing import Any

from service.api.auth import OPEN, needs_admin
from service.api.schemas import MAX_BODY, Failure


def complete(document: dict[str, Any], *, keyed: bool) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["schemas"]["Failure"] = Failure.model_json_schema()
    components["securitySchemes"] = {
        name: {"type": "http", "scheme": "bearer", "description": f"FAIRCDA_{name.upper()}"}
        for name in ("api_key", "admin_key")
    }
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if needs_admin(method.upper(), path):
                operation["security"] = [{"admin_key": []}]
            elif keyed and not path.startswith(OPEN):
                operation["security"] = [{"api_key": []}, {"admin_key": []}]
            for status, description in _failures(path, operation).items():
                operation["responses"][str(status)] = {"description": description, "content": content}


def _failures(path: str, operation: dict[str, Any]) -> dict[int, str]:
    failures = {}
    if "security" in operation:
        failures[401] = "The key is missing or wrong."
    if not path.startswith(OPEN):
        failures[403] = "The caller may not use this route."
    if path.startswith(("/similar/", "/items/")):
        failures[404] = "No such item."
    if "requestBody" in operation:
        failures[400] = "The body cannot be read."
        failures[413] = f"The body is over {MAX_BODY:,} bytes."
        failures[415] = "The body is not declared as JSON."
    failures[431] = "The URL and headers are too long. Send a long request as a POST."
    failures[422] = "A parameter or field is unknown, or its value is invalid or beyond its limit."
    if path not in ("/health/live", "/metrics"):
        failures[503] = "No release is loaded yet, or the route needs the store and it is down."
    return failures
