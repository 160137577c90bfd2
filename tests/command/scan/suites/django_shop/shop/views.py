from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from .models import Product, Subscription, Tag


def subscribe(request):
    if not Subscription.objects.filter(email=request.POST["email"]).exists():
        Subscription.objects.create(email=request.POST["email"])
    return HttpResponse()


def add_tag(name):
    return Tag.objects.get_or_create(name=name)[0]


# Inside a test's transaction this block sends no statement of its own.
@transaction.atomic(savepoint=False)
def sell_product(product_id):
    product = Product.objects.select_for_update().get(pk=product_id)
    product.stock_count -= 1
    product.save()


urlpatterns = [path("subscribe", subscribe)]
