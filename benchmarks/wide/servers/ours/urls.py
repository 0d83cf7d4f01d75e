from django.urls import include, path
from rest_framework.routers import SimpleRouter

from benchmarks.wide.servers.ours.api import TicketViewSet

router = SimpleRouter()
router.register("tickets", TicketViewSet)

urlpatterns = [path("", include("subactid_mcp.urls")), *router.urls]
