from django.test import TestCase

from . import views
from .models import Product, Region


class ShopTest(TestCase):
    def test_subscribe(self):
        self.assertEqual(self.client.post("/subscribe", {"email": "ana@example.com"}).status_code, 200)

    def test_add_tag(self):
        self.assertEqual(views.add_tag("new").name, "new")

    def test_sell_product(self):
        views.sell_product(Product.objects.create(stock_count=5).pk)
        self.assertEqual(Product.objects.get().stock_count, 4)

    def test_save_region(self):
        Region("north").save()
