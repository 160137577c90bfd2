"""Usage: django_transfer.py FROM_ID TO_ID"""
import os
import sys

import django  # type: ignore[import]
from django.conf import settings  # type: ignore[import]
from django.db import models, transaction  # type: ignore[import]

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
                   DEFAULT_AUTO_FIELD="django.db.models.AutoField", USE_TZ=True)
django.setup()


class Account(models.Model):  # type: ignore[misc]
    balance = models.IntegerField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        app_label = "bank"
        db_table = "accounts"


ids = [int(argument) for argument in sys.argv[1:]]
with transaction.atomic():
    for account in Account.objects.select_for_update().filter(id__in=ids).order_by("id"):
        account.balance += -10 if account.id == ids[0] else 10
        account.save()
