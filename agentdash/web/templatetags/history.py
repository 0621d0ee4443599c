from django import template
from django.urls import reverse

register = template.Library()

NEWER_EVENTS_SHOWN = 3


@register.filter
def permalink(number: int) -> str:
    """The place of an event in the timeline."""
    return f"{reverse('timeline')}?cursor={number + NEWER_EVENTS_SHOWN + 1}#event-{number}"
