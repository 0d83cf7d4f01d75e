import re
from collections.abc import Iterable
from typing import ClassVar, Self

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils.translation import gettext_lazy as _

from subactid_mcp.conf import get_config
from subactid_mcp.database import OwnManager, OwnModel

# RFC 6749 section 3.3: printable ASCII without space, double quote or backslash.
_SCOPE_TOKEN = re.compile(r"[\x21\x23-\x5b\x5d-\x7e]+")


def validate_scope_name(name: str) -> None:
    if len(name.split()) > 1:
        raise ValidationError(
            _(
                "“%(name)s” is several scopes: a token separates its scopes with spaces, so no "
                "token could hold this as one. Give each scope on its own."
            ),
            code="several_scopes",
            params={"name": name},
        )
    if not _SCOPE_TOKEN.fullmatch(name):
        raise ValidationError(
            _("A scope name is printable ASCII, without spaces, double quotes or backslashes."),
            code="invalid_scope",
        )


class Scope(OwnModel):
    name = models.CharField(
        _("name"),
        max_length=200,
        unique=True,
        validators=[validate_scope_name],
        help_text=_("As it appears in a token, such as jira:read."),
    )
    description = models.TextField(_("description"), blank=True)

    objects: ClassVar[OwnManager[Self]] = OwnManager()

    class Meta:
        base_manager_name = "objects"
        ordering = ["name"]
        verbose_name = _("scope")
        verbose_name_plural = _("scopes")

    def __str__(self) -> str:
        return self.name


class ToolPolicy(OwnModel):
    """One entry of the allowlist. It allows nothing unless it is enabled and has a scope."""

    class Kind(models.TextChoices):
        TOOL = "tool", _("Tool")
        RESOURCE = "resource", _("Resource")
        PROMPT = "prompt", _("Prompt")

    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.TOOL)
    name = models.CharField(_("name"), max_length=500)
    scopes: "models.ManyToManyField[Scope, RequiredScope]" = models.ManyToManyField(
        Scope, through="RequiredScope", related_name="policies", verbose_name=_("scopes")
    )
    high_risk = models.BooleanField(
        _("high-risk"),
        default=False,
        help_text=_("Ask the control plane on each call, so that a revoked task stops at once."),
    )
    enabled = models.BooleanField(_("enabled"), default=True)

    objects: ClassVar[OwnManager[Self]] = OwnManager()

    class Meta:
        base_manager_name = "objects"
        constraints = [
            models.UniqueConstraint(fields=["kind", "name"], name="subactid_mcp_one_policy")
        ]
        ordering = ["name", "kind"]
        verbose_name = _("tool policy")
        verbose_name_plural = _("tool policies")

    def __str__(self) -> str:
        return self.name

    def set_scopes(self, scopes: Iterable[Scope]) -> None:
        """Like `scopes.set()`, which would ask the site's routers where to write."""
        links = [RequiredScope(policy_id=self.pk, scope_id=scope.pk) for scope in set(scopes)]
        with transaction.atomic(using=get_config().database):
            RequiredScope.objects.filter(policy_id=self.pk).delete()
            RequiredScope.objects.bulk_create(links)


class RequiredScope(OwnModel):
    policy = models.ForeignKey(ToolPolicy, on_delete=models.CASCADE)
    # A token needs every scope of a policy, so deleting one would widen access.
    scope = models.ForeignKey(Scope, on_delete=models.PROTECT)

    objects: ClassVar[OwnManager[Self]] = OwnManager()

    class Meta:
        base_manager_name = "objects"
        constraints = [
            models.UniqueConstraint(fields=["policy", "scope"], name="subactid_mcp_scope_once")
        ]
        default_permissions = ()
        verbose_name = _("required scope")
        verbose_name_plural = _("required scopes")

    def __str__(self) -> str:
        return f"{self.policy}: {self.scope}"
