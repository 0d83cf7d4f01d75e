from django.contrib import admin
from django.contrib.auth.views import LoginView
from django.urls import include, path
from django.views.generic import TemplateView
from rest_framework.routers import SimpleRouter

from project.tracker.api import IssueViewSet

api = SimpleRouter()
api.register("issues", IssueViewSet, basename="issue")

urlpatterns = [
    path("", TemplateView.as_view(template_name="home.html"), name="home"),
    # The admin's own page turns away people who are not staff, and they approve calls too.
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("admin/", admin.site.urls),
    path("api/", include(api.urls)),
    path("", include("subactid_mcp.urls")),
]
