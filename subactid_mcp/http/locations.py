"""Where the endpoint and its RFC 9728 metadata are, as a client sees them."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest

from subactid_mcp.conf import get_config, origin_of

WELL_KNOWN = ".well-known/oauth-protected-resource/"


def resource_url(request: HttpRequest, path: str) -> str:
    return get_config().resource_url or request.build_absolute_uri(path)


def metadata_url(request: HttpRequest, mount: str) -> str | None:
    """Return the URL of the metadata that was mounted together with this request's endpoint."""
    try:
        resource = resource_url(request, request.path.rstrip("/"))
    except DisallowedHost:
        return None
    if resource.endswith(f"/{mount}"):
        return resource.removesuffix(mount) + WELL_KNOWN + mount
    return f"{origin_of(resource)}/{WELL_KNOWN}{mount}"
