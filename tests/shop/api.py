import django_filters.rest_framework
from django.contrib import admin
from django.contrib.auth.decorators import user_passes_test
from django.urls import include, path
from django.utils.decorators import method_decorator
from django.views.decorators.cache import cache_page
from django.views.decorators.vary import vary_on_headers
from rest_framework import (
    filters,
    generics,
    pagination,
    permissions,
    routers,
    serializers,
    viewsets,
)
from rest_framework.decorators import action
from rest_framework.response import Response
from rest_framework.throttling import UserRateThrottle

from tests.shop.models import Label, Order


class OrderSerializer(serializers.ModelSerializer):
    owner = serializers.HiddenField(default=serializers.CurrentUserDefault())
    owner_name = serializers.CharField(source="owner.username", read_only=True)

    class Meta:
        model = Order
        fields = "id owner owner_name title state theme price due urgent labels".split()  # noqa: SIM905


class Payment(serializers.Serializer):
    amount = serializers.DecimalField(6, 2)


class OwnRows(filters.BaseFilterBackend):
    def filter_queryset(self, request, queryset, view):
        return queryset.filter(owner=request.user)


class UnpaidOnly(permissions.IsAuthenticated):
    def has_object_permission(self, request, view, order):
        return request.method == "GET" or order.state != "paid"


class OrderFilter(django_filters.FilterSet):
    due = django_filters.DateFromToRangeFilter()
    title = django_filters.AllValuesFilter()

    class Meta:
        model = Order
        fields = {"state": ["exact", "in"], "urgent": ["exact"], "labels": ["exact"]}
        fields |= {"theme": ["exact"], "price": ["gte"]}


class Pages(pagination.PageNumberPagination):
    page_size = 2


class Twice(UserRateThrottle):
    rate = "2/day"


class OrderViewSet(viewsets.ModelViewSet):
    """Orders of the shop."""

    queryset = Order.objects.all()
    serializer_class = OrderSerializer
    permission_classes = [UnpaidOnly]
    pagination_class = Pages
    filter_backends = [
        OwnRows,
        filters.SearchFilter,
        filters.OrderingFilter,
        django_filters.rest_framework.DjangoFilterBackend,
    ]
    filterset_class = OrderFilter
    search_fields = ["title"]
    ordering_fields = ["price"]

    @action(detail=True, methods=["post"], serializer_class=Payment)
    def pay(self, request, pk):
        """Pay for an order."""
        order = self.get_object()
        order.state = "paid"
        order.save()
        self.get_serializer(data=request.data).is_valid(raise_exception=True)
        return Response({"paid": order.pk})

    @action(detail=False, permission_classes=[permissions.IsAdminUser])
    def report(self, request):
        return Response([Order.objects.count()])

    @action(detail=False, methods=["get", "post"], throttle_classes=[Twice])
    def echo(self, request):
        seen = {"query": request.query_params.dict(), "data": request.data, "sub": request.auth.sub}
        return Response({**seen, "tenant": getattr(request, "tenant", None)})

    @action(detail=False)
    @method_decorator([cache_page(60), vary_on_headers("Authorization")])
    def me(self, request):
        return Response(request.user.username)


class ShopOrders(generics.ListAPIView):
    serializer_class = OrderSerializer
    filter_backends = [filters.SearchFilter]

    def get_queryset(self):
        return Order.objects.filter(shop=self.kwargs["shop"], owner=self.request.user)


class LabelSerializer(serializers.ModelSerializer):
    class Meta:
        model = Label
        fields = ["name"]


class LabelDetail(generics.RetrieveUpdateAPIView):
    queryset = Label.objects.all()
    serializer_class = LabelSerializer
    lookup_field = "name"


def add_tenant(get_response):
    def middleware(request):
        request.tenant = "north"
        return get_response(request)

    return middleware


router = routers.DefaultRouter()
router.register("orders", OrderViewSet)
staff_only = user_passes_test(lambda user: user.is_staff)
urlpatterns = [
    path("api/", include(router.urls)),
    path("api/shops/<int:shop>/orders/", ShopOrders.as_view()),
    path("open/labels/<name>/", LabelDetail.as_view()),
    path("staff/labels/<name>/", staff_only(LabelDetail.as_view())),
    path("admin/", admin.site.urls),
    path("", include("subactid_mcp.urls")),
]
