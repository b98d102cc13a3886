"""`{% load caraway %}`: the tags and filters of every feature's tags.py, as one library."""

from django import template

from console.accounts import tags as accounts
from console.common import tags as common
from console.jobs import tags as jobs
from console.remote import tags as remote
from console.submissions import tags as submissions
from console.submit import tags as submit

register = template.Library()

for feature in (accounts, common, jobs, remote, submissions, submit):
    register.tags.update(feature.register.tags)
    register.filters.update(feature.register.filters)
