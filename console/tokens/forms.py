"""The form with which a user makes a token."""

from __future__ import annotations

from django import forms

from scheduler.accounts import tokens

LIFETIMES = [(7, "In a week"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), ("", "Never")]


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=tokens.MAX_NAME, widget=forms.TextInput({"placeholder": "laptop", "autocomplete": "off"})
    )
    days = forms.TypedChoiceField(
        label="Expires", choices=LIFETIMES, coerce=int, empty_value=None, initial=90, required=False
    )
    read_only = forms.BooleanField(label="Read-only", required=False)
