from typing import TYPE_CHECKING

from django.contrib import admin

from project.tracker.models import Comment, Issue

# Django's admin classes are generic only in the type stubs.
if TYPE_CHECKING:
    _IssueAdmin = admin.ModelAdmin[Issue]
    _CommentInline = admin.TabularInline[Comment, Issue]
else:
    _IssueAdmin, _CommentInline = admin.ModelAdmin, admin.TabularInline


class CommentInline(_CommentInline):
    """Comments come from agents, so here they can only be read and deleted."""

    model = Comment
    readonly_fields = ["body", "author", "agent", "created_at"]
    max_num = 0


@admin.register(Issue)
class IssueAdmin(_IssueAdmin):
    list_display = ["key", "title", "owner", "is_open"]
    list_filter = ["is_open"]
    search_fields = ["key", "title"]
    inlines = [CommentInline]
