from django.db import models


class Subscription(models.Model):
    email = models.EmailField(unique=True)


class Tag(models.Model):
    name = models.SlugField(unique=True)


class Product(models.Model):
    stock_count = models.IntegerField()


class Region(models.Model):
    code = models.SlugField(primary_key=True)


def count_regions(**details):
    """Has no part in the race between the existence check and the INSERT of save()."""
    Region.objects.count()


models.signals.post_save.connect(count_regions, Region)
