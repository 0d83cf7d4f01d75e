"""The tracker's REST API: for people with a session, and for agents with a task token."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers, status, viewsets
from rest_framework.authentication import SessionAuthentication
from rest_framework.decorators import action
from rest_framework.filters import SearchFilter
from rest_framework.pagination import PageNumberPagination
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from project.tracker.models import Issue
from subactid_mcp.views import GuardedViewMixin


class IssueSerializer(serializers.ModelSerializer[Issue]):
    class Meta:
        model = Issue
        fields = ["key", "title", "is_open", "owner"]
        # Closing and reopening have a scope of their own, which an update must not get around.
        read_only_fields = ["is_open", "owner"]


class OnlyOwnerDeletes(IsAuthenticated):
    message = "Only its owner may delete an issue."

    def has_object_permission(self, request: Request, view: APIView, obj: Issue) -> bool:
        return request.method != "DELETE" or obj.owner == request.user


class Pages(PageNumberPagination):
    page_size = 50


class IssueViewSet(GuardedViewMixin, viewsets.ModelViewSet[Issue]):
    """You see your own issues, and the shared ones that have no owner."""

    serializer_class = IssueSerializer
    authentication_classes = [SessionAuthentication]
    permission_classes = [OnlyOwnerDeletes]
    filter_backends = [SearchFilter]
    search_fields = ["title"]
    pagination_class = Pages
    lookup_field = "key"
    required_scopes = {
        "GET": ["jira:read"],
        "create": ["jira:write"],
        "update": ["jira:write"],
        "partial_update": ["jira:write"],
        "destroy": ["jira:write"],
        "reopen": ["jira:close"],
    }

    def get_queryset(self) -> QuerySet[Issue]:
        return Issue.visible_to(self.request.user)

    def perform_create(self, serializer: serializers.BaseSerializer[Any]) -> None:
        serializer.save(owner=self.request.user)

    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, key: str) -> Response:
        """Reopen a closed issue."""
        issue = self.get_object()
        if issue.is_open:
            return Response({"detail": f"{key} is open already."}, status.HTTP_409_CONFLICT)
        issue.is_open = True
        issue.save(update_fields=["is_open"])
        return Response(self.get_serializer(issue).data)
