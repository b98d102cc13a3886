"""Templates: the contents of the Submit page, saved by a user to start from later."""

from django.db import models

from scheduler.models.accounts import User


class SubmitTemplate(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, db_index=False, related_name="submit_templates")
    name = models.CharField(max_length=100)
    fields = models.JSONField(help_text="The page's fields, as they were typed.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="template_name_is_used_once")]

    def __str__(self) -> str:
        return self.name
