"""Reading the forms of a page."""

import html
import re


def hidden_fields(answer):
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', answer.text)
    return {name: html.unescape(value) for name, value in hidden}
